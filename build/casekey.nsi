; The Windows installer. build/windows.py supplies the ${...} values.
;   Casekey-VERSION-windows.exe [/S] [/AllUsers] [/D=FOLDER]        uninstall.exe [/S]

Target x86-unicode  ; the only kind that NSIS for Windows comes with
ManifestDPIAware true
RequestExecutionLevel user
SetCompressor /SOLID ${COMPRESSOR}
AllowSkipFiles off
AutoCloseWindow true
Name "Casekey"
BrandingText "Casekey ${VERSION}"
OutFile "${INSTALLER}"

VIProductVersion "${VERSION}.0"
VIAddVersionKey ProductName "Casekey"
VIAddVersionKey ProductVersion "${VERSION}"
VIAddVersionKey FileDescription "Casekey installer"
VIAddVersionKey FileVersion "${VERSION}"
VIAddVersionKey CompanyName "${PUBLISHER}"
VIAddVersionKey LegalCopyright "${COPYRIGHT}"

; The first of two runs only hands out the uninstaller, and the second takes it back signed.
!ifdef UNINSTALLER_ONLY
  !uninstfinalize 'copy /y "%1" "${UNINSTALLER}"' = 0
!else
  !uninstfinalize 'copy /y "${UNINSTALLER}" "%1"' = 0
!endif

!include FileFunc.nsh
!include LogicLib.nsh
!include MUI2.nsh

!define LISTING "Software\Microsoft\Windows\CurrentVersion\Uninstall\Casekey"
!define SPARE "$INSTDIR\casekey-spare"  ; new programs on their way in, and old ones that still run
!define NEEDS_ADMINISTRATOR 740
!define STILL_VALID "A token that you pasted still works at Kosmos or Obscura until it is revoked there."

!define MUI_ICON "${ICON}"
!define MUI_UNICON "${ICON}"
!define MUI_WELCOMEPAGE_TITLE "Install Casekey"
!define MUI_WELCOMEPAGE_TEXT "Casekey connects Claude Desktop to your firm's Kosmos and Obscura.$\n$\n\
  If you already have Casekey, your connections are kept. Claude and Casekey can stay open: each uses the new \
  version from the next time it starts."
!define MUI_UNCONFIRMPAGE_TEXT_TOP "This takes away Claude's access to Kosmos and Obscura from this computer, \
  erases your saved tokens and removes Casekey. Your activity log is kept."
!insertmacro MUI_PAGE_WELCOME
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

Var AllUsers
Var LibrariesAreNew

!macro RequireAdministrator MESSAGE
  UserInfo::GetAccountType
  Pop $0
  ${If} $0 != "Admin"
    MessageBox MB_ICONSTOP "${MESSAGE}" /SD IDOK
    SetErrorLevel ${NEEDS_ADMINISTRATOR}
    Quit
  ${EndIf}
!macroend

; Every build's libraries except KEEP. The install folder itself may be one that holds other things.
!macro RemoveLibraries KEEP FLAGS
  FindFirst $0 $1 "$INSTDIR\casekey-lib-*"
  ${DoWhile} $1 != ""
    ${If} $1 != "${KEEP}"
      RMDir /r ${FLAGS} "$INSTDIR\$1"
    ${EndIf}
    FindNext $0 $1
  ${Loop}
  FindClose $0
!macroend

; Windows lets a running program be renamed, though not replaced. OLD is set to where it went, if there was one.
!macro SwapIn PROGRAM OLD
  ${IfNot} ${Errors}
  ${AndIf} ${FileExists} "$INSTDIR\${PROGRAM}"
    GetTempFileName ${OLD} "${SPARE}"
    Delete ${OLD}
    Rename "$INSTDIR\${PROGRAM}" ${OLD}
  ${EndIf}
  Rename "${SPARE}\${PROGRAM}" "$INSTDIR\${PROGRAM}"
!macroend

!macro SwapBack PROGRAM OLD
  ${IfNot} ${FileExists} "${SPARE}\${PROGRAM}"
    Rename "$INSTDIR\${PROGRAM}" "${SPARE}\${PROGRAM}"
  ${EndIf}
  ${If} ${OLD} != ""
    Rename ${OLD} "$INSTDIR\${PROGRAM}"
  ${EndIf}
!macroend

; With no console window, and its status in $R0. nsExec would run an altered copy of itself, which cannot be signed.
!macro RunCasekey ARGUMENTS
  StrCpy $R0 "not started"
  ClearErrors
  ExecWait '"$INSTDIR\casekey-app.exe" ${ARGUMENTS}' $R1
  ${IfNot} ${Errors}
    StrCpy $R0 $R1
  ${EndIf}
!macroend

Function .onInit
  SetRegView 64
  ${GetParameters} $0
  ClearErrors
  ${GetOptions} $0 "/AllUsers" $1
  ${IfNot} ${Errors}
    !insertmacro RequireAdministrator "To install Casekey for all users, run this installer as an administrator."
    StrCpy $AllUsers 1
    SetShellVarContext all
  ${EndIf}
  ${If} $INSTDIR == ""  ; no /D. Claude's entries name the folder, so an upgrade stays in it.
    ReadRegStr $INSTDIR SHCTX "${LISTING}" InstallLocation
  ${EndIf}
  ${If} $INSTDIR != ""
  ${ElseIf} $AllUsers == 1
    StrCpy $INSTDIR "$PROGRAMFILES64\Casekey"
  ${Else}
    StrCpy $INSTDIR "$LOCALAPPDATA\Programs\Casekey"
  ${EndIf}
FunctionEnd

Section
  ; First everything that can run out of room, under names that no running Casekey uses.
  ${IfNot} ${FileExists} "$INSTDIR\${LIBRARIES}\*"
    StrCpy $LibrariesAreNew 1
  ${EndIf}
  !ifndef UNINSTALLER_ONLY
    SetOverwrite ifdiff  ; installing the same build again mends it, and leaves sound files that are in use
    SetOutPath "$INSTDIR\${LIBRARIES}"
    File /r "${BUNDLE}\${LIBRARIES}\*"
    SetOverwrite on
    SetOutPath "${SPARE}"
    File "${BUNDLE}\casekey.exe" "${BUNDLE}\casekey-app.exe"
  !endif
  SetOutPath "$INSTDIR"

  ; Then only renames, which are taken back if one fails.
  StrCpy $R0 ""
  StrCpy $R1 ""
  StrCpy $R2 ""
  ClearErrors
  WriteUninstaller "${SPARE}\uninstall.exe"
  ${IfNot} ${Errors}
    !insertmacro SwapIn casekey.exe $R0
    !insertmacro SwapIn casekey-app.exe $R1
    !insertmacro SwapIn uninstall.exe $R2
    ${IfNot} ${Errors}
      Goto swapped
    ${EndIf}
    !insertmacro SwapBack casekey.exe $R0
    !insertmacro SwapBack casekey-app.exe $R1
    !insertmacro SwapBack uninstall.exe $R2
  ${EndIf}
  Abort "Another program is holding Casekey's files. Nothing was changed. Restart the computer, then try again."

  swapped:
  CreateShortcut "$SMPROGRAMS\Casekey.lnk" "$INSTDIR\casekey-app.exe"
  WriteRegStr SHCTX "${LISTING}" DisplayName "Casekey"
  WriteRegStr SHCTX "${LISTING}" DisplayVersion "${VERSION}"
  WriteRegStr SHCTX "${LISTING}" DisplayIcon "$INSTDIR\casekey-app.exe"
  WriteRegStr SHCTX "${LISTING}" Publisher "${PUBLISHER}"
  WriteRegStr SHCTX "${LISTING}" InstallLocation "$INSTDIR"
  WriteRegStr SHCTX "${LISTING}" UninstallString '"$INSTDIR\uninstall.exe"'
  WriteRegStr SHCTX "${LISTING}" QuietUninstallString '"$INSTDIR\uninstall.exe" /S'
  WriteRegDWORD SHCTX "${LISTING}" EstimatedSize ${KILOBYTES}
  WriteRegDWORD SHCTX "${LISTING}" NoModify 1
  WriteRegDWORD SHCTX "${LISTING}" NoRepair 1

  ; An old program that cannot be deleted is still running, and needs its libraries until a later upgrade.
  RMDir /r "${SPARE}"
  ${IfNot} ${FileExists} "${SPARE}\*"
    !insertmacro RemoveLibraries "${LIBRARIES}" ""
  ${EndIf}
SectionEnd

Function .onInstFailed
  SetOutPath "$TEMP"
  ${If} $LibrariesAreNew == 1
    RMDir /r "$INSTDIR\${LIBRARIES}"
  ${EndIf}
  Delete "${SPARE}\*.exe"
  RMDir "${SPARE}"
  RMDir "$INSTDIR"
FunctionEnd

Function .onInstSuccess
  ${IfNot} ${Silent}
  ${AndIf} $AllUsers != 1  ; it would open as the administrator
    UserInfo::GetAccountType
    Pop $0
    ${If} $0 == "Admin"  ; Explorer starts it without those rights, so that Claude's servers can reach it
      Exec '"$WINDIR\explorer.exe" "$INSTDIR\casekey-app.exe"'
    ${Else}
      Exec '"$INSTDIR\casekey-app.exe"'
    ${EndIf}
  ${EndIf}
FunctionEnd

Function un.onInit
  SetRegView 64
  ReadRegStr $0 HKLM "${LISTING}" InstallLocation
  ${If} $0 == $INSTDIR
    !insertmacro RequireAdministrator "Casekey was installed for all users. Ask IT to remove it."
    SetShellVarContext all
  ${EndIf}
FunctionEnd

Section Uninstall
  ; Only the account that runs this can be cleaned up: nobody else can open another user's Credential Manager.
  again:
  !insertmacro RunCasekey "uninstall --yes"
  ${If} $R0 != 0
    MessageBox MB_ABORTRETRYIGNORE|MB_ICONEXCLAMATION|MB_DEFBUTTON2 \
      "Casekey could not remove its settings, most likely because Claude is open.$\n$\n\
      Right-click the Claude icon near the clock, choose Quit, then choose Retry. Ignore removes Casekey anyway." \
      /SD IDIGNORE IDRETRY again IDIGNORE anyway
    Quit
    anyway:
    !insertmacro RunCasekey "uninstall --yes --force"
  ${EndIf}

  SetOutPath "$TEMP"
  Delete "$SMPROGRAMS\Casekey.lnk"
  DeleteRegKey SHCTX "${LISTING}"
  Delete /REBOOTOK "$INSTDIR\casekey.exe"
  Delete /REBOOTOK "$INSTDIR\casekey-app.exe"
  Delete "$INSTDIR\uninstall.exe"
  RMDir /r /REBOOTOK "${SPARE}"
  !insertmacro RemoveLibraries "" /REBOOTOK
  RMDir "$INSTDIR"
  ${If} $R0 == 0
    MessageBox MB_ICONINFORMATION "Casekey is removed.$\n$\n${STILL_VALID}" /SD IDOK
  ${Else}
    SetErrorLevel 1
    MessageBox MB_ICONEXCLAMATION \
      "Casekey is removed, but a saved token or an entry in Claude's settings may be left.$\n$\n${STILL_VALID}" /SD IDOK
  ${EndIf}
SectionEnd
