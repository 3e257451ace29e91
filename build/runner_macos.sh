#!/bin/bash
# Packages on a throwaway macOS runner. It replaces the default keychain with an unlocked one, which the self-test
# then uses, and loads the certificate in MACOS_P12 if there is one.
set -euo pipefail

keychain="$RUNNER_TEMP/casekey.keychain-db"
password=$(openssl rand -hex 16)
security create-keychain -p "$password" "$keychain"
security set-keychain-settings "$keychain" # with no options, it never locks itself
security unlock-keychain -p "$password" "$keychain"
security list-keychains -d user -s "$keychain" login.keychain-db
security default-keychain -d user -s "$keychain"

if [ -n "${MACOS_P12:-}" ]; then
  base64 --decode <<<"$MACOS_P12" >"$RUNNER_TEMP/signing.p12"
  security import "$RUNNER_TEMP/signing.p12" -k "$keychain" -P "$MACOS_P12_PASSWORD" -T /usr/bin/codesign
  rm "$RUNNER_TEMP/signing.p12"
  security set-key-partition-list -S apple-tool:,apple: -k "$password" "$keychain" >/dev/null # or codesign asks
  identities=$(security find-identity -v -p codesigning "$keychain")
  MACOS_SIGNING_IDENTITY=$(awk '/Developer ID Application/ { print $2; exit }' <<<"$identities")
  export MACOS_SIGNING_IDENTITY=${MACOS_SIGNING_IDENTITY:?MACOS_P12 holds no valid Developer ID Application certificate}
  echo "MACOS_SIGNING_IDENTITY=$MACOS_SIGNING_IDENTITY" >>"$GITHUB_ENV" # so that the self-test runs this same build
fi

python build/dev.py package
