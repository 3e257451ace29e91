# Tests and builds on every system. A tag such as v0.1.0 also publishes the installers that passed, and names the rest.
# docs/install.md lists the secrets for signing; without them the installers are unsigned.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - runner: windows-2025
          - runner: macos-15
          - runner: macos-15-intel # ends in August 2027: https://github.com/actions/runner-images/issues/13045
          - runner: ubuntu-24.04
            image: python:3.14-bookworm # Debian 12, since a .deb needs libraries at least as new as its builder's
    runs-on: ${{ matrix.runner }}
    container:
      image: ${{ matrix.image }} # with none, the job runs on the runner itself
      options: --privileged --init # tests mount file systems, and wait for orphans to be reaped
    timeout-minutes: 150
    env:
      UV_PYTHON: "3.14" # as in .python-version, but with no fallback to another version
      # On Linux the image's Python uses the system's OpenSSL, so the .deb gets the system's security updates.
      UV_PYTHON_PREFERENCE: ${{ matrix.image && 'only-system' || 'only-managed' }}
    steps:
      - name: Set up Git
        run: |
          git config --global core.autocrlf false
          git config --global safe.directory '*'  # the container's root does not own the checkout
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 0 # a test installs from this repository, which uv cannot do from a shallow one
      - uses: actions/setup-python@v7 # only runs build/dev.py
        if: runner.os != 'Linux'
        with:
          python-version-file: .python-version
      - uses: actions/setup-node@v7
        with:
          node-version: "26"

      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(python -c 'import desktop; print(desktop.__version__)')"

      - name: Test
        id: test
        timeout-minutes: 60
        run: python build/dev.py test

      # These run even after a failed test, so that one run shows every fault. No test sees a signing key.
      - name: Package for Windows
        if: ${{ !cancelled() && steps.test.outcome != 'skipped' && runner.os == 'Windows' }}
        shell: pwsh
        env:
          CASEKEY_SIGN_COMMAND: ${{ vars.CASEKEY_SIGN_COMMAND }}
          CASEKEY_SIGN_SETUP: ${{ vars.CASEKEY_SIGN_SETUP }}
          CASEKEY_SIGN_SECRETS: ${{ secrets.CASEKEY_SIGN_SECRETS }}
          WINDOWS_PFX: ${{ secrets.WINDOWS_PFX }}
          WINDOWS_PFX_PASSWORD: ${{ secrets.WINDOWS_PFX_PASSWORD }}
        run: build/runner_windows.ps1

      - name: Package for macOS
        if: ${{ !cancelled() && steps.test.outcome != 'skipped' && runner.os == 'macOS' }}
        env:
          MACOS_P12: ${{ secrets.MACOS_P12 }}
          MACOS_P12_PASSWORD: ${{ secrets.MACOS_P12_PASSWORD }}
          APPLE_ID: ${{ secrets.APPLE_ID }}
          APPLE_TEAM_ID: ${{ secrets.APPLE_TEAM_ID }}
          APPLE_APP_PASSWORD: ${{ secrets.APPLE_APP_PASSWORD }}
        run: build/runner_macos.sh

      - name: Package for Linux
        if: ${{ !cancelled() && steps.test.outcome != 'skipped' && runner.os == 'Linux' }}
        run: python build/dev.py package

      - name: Self-test
        if: ${{ !cancelled() && steps.test.outcome != 'skipped' }}
        run: python build/dev.py self-test

      - name: Keep the self-test's report
        if: ${{ !cancelled() && steps.test.outcome != 'skipped' }}
        uses: actions/upload-artifact@v7
        with:
          name: self-test-${{ matrix.runner }}
          overwrite: true
          path: dist/self-test.txt

      - name: Keep the installer, if all passed
        uses: actions/upload-artifact@v7
        with:
          name: installer-${{ matrix.runner }}
          overwrite: true
          if-no-files-found: error
          path: |
            dist/*.deb
            dist/*.dmg
            dist/*.exe

  publish:
    if: ${{ !cancelled() && github.ref_type == 'tag' }}
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: actions/download-artifact@v8
        with:
          pattern: installer-*
          merge-multiple: true
          path: dist
      - name: Publish with checksums
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: python3 -m build.publish dist
