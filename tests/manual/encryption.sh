# shellcheck shell=bash
fresh
text pbkdf2 | python - >"$(place pbkdf2).out"
