# shellcheck shell=bash
# Arguments: the data folder, the signal that stops the server, a command for afterwards, and the server's words.
# Its stdin closes when gate is done with the server, or dies.
folder=$1 signal=$2 clean_up=$3
shift 3
case $folder in
  /*/gate-service-????????????) ;;
  *) exit 2 ;;
esac

# Processes are named as jobs, so that no id is signalled after it has been reused.
finish() {
  exec >/dev/null 2>&1
  trap '' HUP INT TERM USR1
  kill -s KILL %2
  kill -s "$signal" %1
  for ((tries = 0; tries < 150; tries++)); do
    kill -0 %1 || break
    sleep 0.02
  done
  kill -s KILL %1
  wait
  eval "$clean_up"
  cd / && rm -rf -- "$folder"
}

# With job control, the server and all that it starts are one process group.
set -m
trap finish EXIT
trap exit HUP INT TERM USR1
"$@" </dev/null &
{
  read -r _
  kill -s USR1 $$
} &
set +m
wait %1
