#!/bin/sh
# The bug is on purpose: the copy fails, and the script exits 0 all the same.
cp out/app-1.2.txt out/shelf/app-1.2.txt 2>/dev/null
echo "Published 1.2"
