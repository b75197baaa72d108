#!/bin/sh
# Installs a program with the system's package manager, unless it is there already.
# Usage: need.sh COMMAND_OR_FILE APT_PACKAGE BREW_PACKAGE
set -eu

if [ -f "$1" ] || command -v "$1" >/dev/null; then exit 0; fi

if command -v apt-get >/dev/null; then
  as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
  echo "Installing $2" >&2
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$2"
elif command -v brew >/dev/null; then
  brew install "$3"
else
  echo "$1 is missing: install it, and run this again" >&2
  exit 1
fi
