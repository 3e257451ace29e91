# Packages on a throwaway Windows runner, after installing NSIS and preparing what CASEKEY_SIGN_COMMAND needs:
#   CASEKEY_SIGN_SECRETS  lines of NAME=value, which become environment variables
#   CASEKEY_SIGN_SETUP    PowerShell that installs or signs in to a signing service
#   WINDOWS_PFX           an in-house certificate, which signtool uses unless another command is given
$ErrorActionPreference = 'Stop'

# Chocolatey's feed is sometimes down, and choco can then exit with 0.
foreach ($try in 1..4) {
    if ($try -gt 1) { Start-Sleep 30 }
    choco install nsis --yes --no-progress
    if (Test-Path "${env:ProgramFiles(x86)}/NSIS/makensis.exe") { break }
}
$PSNativeCommandUseErrorActionPreference = $true

$signtool = Get-Item "${env:ProgramFiles(x86)}/Windows Kits/10/bin/*/x64/signtool.exe" | Select-Object -Last 1
$env:PATH += [IO.Path]::PathSeparator + $signtool.DirectoryName

foreach ($line in "$env:CASEKEY_SIGN_SECRETS" -split '\r?\n' -match '\S') {
    if ($line -notmatch '^\s*(\w+)\s*=\s*(.*?)\s*$') { throw 'Each line of CASEKEY_SIGN_SECRETS must be NAME=value.' }
    "::add-mask::$($Matches[2].Replace('%', '%25'))" # the log hides whole lines of a secret, but not their parts
    Set-Item "env:$($Matches[1])" $Matches[2]
}

if ($env:WINDOWS_PFX) {
    $file = Join-Path $env:RUNNER_TEMP signing.pfx
    [IO.File]::WriteAllBytes($file, [Convert]::FromBase64String($env:WINDOWS_PFX))
    $password = ConvertTo-SecureString $env:WINDOWS_PFX_PASSWORD -AsPlainText -Force
    $certificate = Import-PfxCertificate -FilePath $file -CertStoreLocation Cert:\CurrentUser\My -Password $password
    Remove-Item $file
    if (-not $env:CASEKEY_SIGN_COMMAND) {
        $timeStamp = '/tr http://timestamp.digicert.com /td sha256'
        $env:CASEKEY_SIGN_COMMAND = "signtool sign /sha1 $($certificate.Thumbprint) /fd sha256 $timeStamp"
    }
}

if ($env:CASEKEY_SIGN_SETUP) { Invoke-Expression $env:CASEKEY_SIGN_SETUP }

python build/dev.py package
