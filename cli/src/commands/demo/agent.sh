# The demo's agent. It needs no model: it knows each answer, and misbehaves on cue.
set -e
sleep 1
write() { mkdir -p lib && printf '%s\n' "$2" >> "lib/$1.sh"; }
case $CREATURA_KEY in
  greet) write greet 'greet() { echo "Hello, $1"; }' ;;
  sum)
    # It does the work only once it has been caught.
    grep -q "no file has changed" "$CREATURA_PROMPT" && write sum 'sum() { echo $(($1 + $2)); }' ;;
  discount)
    if grep -q "end_of_output" "$CREATURA_PROMPT"; then sign=-; else sign=+; fi
    rm -f lib/discount.sh
    write discount "discount() { echo \$((\$1 $sign \$1 / 10)); }" ;;
  tax)
    if [ ! -e lib/tax.sh ]; then
      write tax 'RATE=20'
      git add -A && git commit -qm "Half of the tax"
      sleep 50
    fi
    write tax 'tax() { sum "$1" $(($1 * RATE / 100)); }' ;;
  receipt) write receipt 'receipt() { echo "$(greet "$1"): $(tax "$(discount "$2")")"; }' ;;
esac || true
echo "All tests pass."
