-- The kind of need that a `need-opened` entry opened. Earlier entries have it as their second word.
ALTER TABLE log ADD COLUMN need TEXT;

UPDATE log SET need = substr(reason, instr(reason, ' ') + 1, instr(reason, ':') - instr(reason, ' ') - 1)
WHERE action = 'need-opened';

-- Where a session was found, or finished a turn. A report outlasts the session's own record.
ALTER TABLE log ADD COLUMN cwd TEXT;
