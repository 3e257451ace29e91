#!/bin/bash
# desk.sh COMMAND...: run a command on a throwaway Linux desktop, with its own screen, window manager,
# tray, session bus, unlocked keyring and HOME. Exits as the command does.
#
# The tray is at the top right; its first icon is 16 pixels in from that corner.
# DESK_SCREEN sets the screen's size (1366x768), and DESK_TRAY=no leaves the tray out.
# Debian packages: xvfb xauth x11-utils openbox trayer xdotool dbus dbus-x11 gnome-keyring fonts-dejavu-core
if [ -z "$IN_DESK" ]; then
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  mkdir -m 700 "$scratch/home" "$scratch/run"
  # Without -noreset, X starts afresh when the first xprop leaves, and drops a window manager that is just connecting.
  env -u XDG_CONFIG_HOME -u XDG_DATA_HOME -u XDG_CACHE_HOME -u WAYLAND_DISPLAY -u QT_QPA_PLATFORM \
    IN_DESK=1 HOME="$scratch/home" XDG_RUNTIME_DIR="$scratch/run" \
    xvfb-run -a -s "-screen 0 ${DESK_SCREEN:-1366x768}x24 -noreset" dbus-run-session -- "$0" "$@"
  exit
fi

trap 'kill $(jobs -p) 2>/dev/null' EXIT
await() {
  timeout 60 sh -c "until $1; do sleep .1; done" >/dev/null 2>&1 || { echo "desk.sh: gave up on: $1" >&2; exit 1; }
}

openbox >/dev/null 2>&1 &
gnome-keyring-daemon --foreground --unlock --components=secrets < <(printf test) >/dev/null 2>&1 &
await 'xprop -root _NET_SUPPORTING_WM_CHECK | grep "window id"'
if [ "$DESK_TRAY" != no ]; then
  trayer --edge top --align right --widthtype pixel --width 32 --height 32 >/dev/null 2>&1 &
  await 'xdotool search --class trayer'
fi
await 'dbus-send --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.ListNames | grep freedesktop.secrets'
"$@"
