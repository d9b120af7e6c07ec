/* Makes a Linux tmux search a pane as it does on macOS. with-tmux.sh builds and loads it.
 *
 * In a UTF-8 locale Apple's C library differs from glibc in three ways that matter there:
 *
 *   isspace           is true for the bytes A0 and 85, so tmux trims a row in mid-character
 *   regcomp, regexec  fail on text that is not UTF-8
 *   fnmatch           reads each byte that is not UTF-8 as the character with that number
 *
 * With -DONLY_ISSPACE the matchers stay glibc's. Apple's regexec stops reading soon after a match,
 * and this one refuses a bad byte anywhere, which is the harder case for a guard.
 */
#define _GNU_SOURCE
#include <ctype.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <locale.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#define GLIBC(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

/* The programs in the panes keep the system's own library. */
__attribute__((constructor)) static void stay_in_tmux(void)
{
    unsetenv("LD_PRELOAD");
}

/* glibc's isspace is a macro that reads this table, whose indices run from -128 to 255. */
const unsigned short **__ctype_b_loc(void)
{
    static unsigned short classes[128 + 256];
    static const unsigned short *zero = &classes[128];

    if (classes[128 + ' '] == 0) {
        const unsigned short *own = *GLIBC(__ctype_b_loc)();
        for (int byte = -128; byte < 256; byte++)
            classes[128 + byte] = own[byte] | (byte == 0xA0 || byte == 0x85 ? _ISspace : 0);
    }
    return &zero;
}

#ifndef ONLY_ISSPACE

static int is_utf8(const char *text)
{
    return mbstowcs(NULL, text, 0) != (size_t)-1;
}

int regcomp(regex_t *compiled, const char *pattern, int flags)
{
    return is_utf8(pattern) ? GLIBC(regcomp)(compiled, pattern, flags) : REG_BADPAT;
}

int regexec(const regex_t *compiled, const char *text, size_t count, regmatch_t groups[count],
            int flags)
{
    return is_utf8(text) ? GLIBC(regexec)(compiled, text, count, groups, flags) : REG_BADPAT;
}

/* glibc's fnmatch tries the bytes too when the characters do not match, and Apple's never does. So
 * each character beyond ASCII is given to it as one byte that it cannot take apart: the same byte
 * for the same character of the pattern, and FF for any that the pattern lacks. */
static char *narrowed(const char *text, wchar_t known[127], int is_pattern)
{
    char *bytes = calloc(strlen(text) + 1, 1);

    for (char *next = bytes; *text; next++) {
        wchar_t wide;
        size_t size = mbrtowc(&wide, text, strlen(text), &(mbstate_t){0});
        if (size > 4)
            wide = (unsigned char)*text, size = 1;
        text += size;
        int place = 0;
        while (wide > 127 && place < 127 && known[place] && known[place] != wide)
            place++;
        if (wide > 127 && place < 127 && is_pattern)
            known[place] = wide;
        *next = wide <= 127 ? wide : place < 127 && known[place] ? 128 + place : 255;
    }
    return bytes;
}

int fnmatch(const char *pattern, const char *text, int flags)
{
    if (!is_utf8(pattern))
        return 2;
    wchar_t known[127] = {0};
    char *wanted = narrowed(pattern, known, 1), *row = narrowed(text, known, 0);
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL), before = uselocale(plain);
    int result = GLIBC(fnmatch)(wanted, row, flags);

    uselocale(before);
    freelocale(plain);
    free(wanted);
    free(row);
    return result;
}

#endif
