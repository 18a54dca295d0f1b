# shellcheck shell=bash
# Bun's configuration wins over its flags, so it gets a copy that says nothing of coverage.
setting='^ *(test[.])?coverage(Threshold|Dir|Reporter)? *='
if [ -f bunfig.toml ]; then
  sed -E -e "/$setting *\[[^]]*$/,/\]/d" -e "/$setting/d" bunfig.toml
fi >"${0%/*}/bunfig.toml"
exec "$@"
