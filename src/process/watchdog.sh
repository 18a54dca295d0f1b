# shellcheck shell=sh
# Runs within one command's process group, which it signals as `0`, so it holds no id that could be wrong or reused.
# Its argument is the command's marker. Its stdin closes only if gate dies.
marker=${1-}
case ${marker#GATE_TREE_} in
  "$marker" | *[!0-9A-F]*) exit 2 ;;
esac
[ "${#marker}" -eq 42 ] || exit 2

# On Linux, processes that left the group still have the marker. They are looked for anew for each signal.
signal() {
  grep -lsxzF -e "$marker=1" /proc/[0-9]*/environ | while IFS=/ read -r _ _ id _; do
    case $id in
      '' | 0* | 1 | *[!0-9]*) ;;
      *) kill -s "$1" "$id" ;;
    esac
  done
  kill -s "$1" 0
}

trap '' HUP INT QUIT TERM TSTP TTIN TTOU
read -r _
signal TERM
signal CONT
sleep 1
signal KILL
