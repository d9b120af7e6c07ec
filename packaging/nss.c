/* Keeps a statically linked glibc to the name services that are built into it.
 *
 * Otherwise it follows /etc/nsswitch.conf, and loads modules such as libnss_systemd.so from the
 * user's system. Those need that system's own glibc, and crash a program that carries another. */
#include <nss.h>

__attribute__((constructor)) static void use_built_in_name_services(void)
{
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("services", "files");
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
}
