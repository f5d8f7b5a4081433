#!/bin/sh
# The browser and sandbox tests use real programs. Without the right to install them, say so.
missing=""
command -v chromium >/dev/null || command -v google-chrome >/dev/null || missing="chromium"
command -v bwrap >/dev/null || missing="$missing bubblewrap"
test -x /usr/bin/python3 || missing="$missing python3"
test -z "$missing" && exit 0
if command -v apt-get >/dev/null && [ "$(id -u)" = 0 ]; then
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing >/dev/null
else
    echo "Tests that need these programs will be skipped:$missing" >&2
fi
