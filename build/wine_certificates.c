/* Three things that Windows' certificate checks do and Wine 10's do not (its dlls/crypt32/chain.c).
   build/wine.py puts this in front of Wine's own crypt32, which still builds and verifies every chain. */

#include <ws2tcpip.h>
#include <windows.h>
#include <wincrypt.h>

#define WINES(name) ((typeof(name) *)GetProcAddress(LoadLibraryA("winecrypt32.dll"), #name))

/* Wine refuses the settings at the size that they have had since Windows 8 added a last field. truststore leaves it 0. */
BOOL WINAPI create_engine(CERT_CHAIN_ENGINE_CONFIG *given, HCERTCHAINENGINE *engine)
{
    CERT_CHAIN_ENGINE_CONFIG older = {0};
    DWORD size = min(given->cbSize, offsetof(CERT_CHAIN_ENGINE_CONFIG, dwExclusiveFlags));

    memcpy(&older, given, size);
    older.cbSize = size;
    return WINES(CertCreateCertificateChainEngine)(&older, engine);
}

static BOOL names_address(const CERT_INFO *certificate, const WCHAR *host)
{
    CERT_EXTENSION *found = WINES(CertFindExtension)(szOID_SUBJECT_ALT_NAME2, certificate->cExtension, certificate->rgExtension);
    CERT_ALT_NAME_INFO *names;
    BOOL is_named = FALSE;
    IN_ADDR address;
    DWORD size;

    if (!found || InetPtonW(AF_INET, host, &address) != 1
        || !WINES(CryptDecodeObjectEx)(X509_ASN_ENCODING, X509_ALTERNATE_NAME, found->Value.pbData, found->Value.cbData,
                                       CRYPT_DECODE_ALLOC_FLAG, NULL, &names, &size))
        return FALSE;
    for (CERT_ALT_NAME_ENTRY *name = names->rgAltEntry; name < names->rgAltEntry + names->cAltEntry; name++)
        if (name->dwAltNameChoice == CERT_ALT_NAME_IP_ADDRESS && name->IPAddress.cbData == sizeof address
            && !memcmp(name->IPAddress.pbData, &address, sizeof address))
            is_named = TRUE;
    LocalFree(names);
    return is_named;
}

/* Wine passes a chain whose root it cannot find, and fails a certificate that is for an IP address. */
BOOL WINAPI verify_policy(LPCSTR policy, PCCERT_CHAIN_CONTEXT chain, CERT_CHAIN_POLICY_PARA *asked, CERT_CHAIN_POLICY_STATUS *status)
{
    if (!WINES(CertVerifyCertificateChainPolicy)(policy, chain, asked, status))
        return FALSE;
    if (policy != CERT_CHAIN_POLICY_SSL)
        return TRUE;
    if (chain->TrustStatus.dwErrorStatus & CERT_TRUST_IS_PARTIAL_CHAIN)
        status->dwError = CERT_E_CHAINING;
    else if (status->dwError == CERT_E_CN_NO_MATCH
             && names_address(chain->rgpChain[0]->rgpElement[0]->pCertContext->pCertInfo,
                              ((HTTPSPolicyCallbackData *)asked->pvExtraPolicyPara)->pwszServerName))
        status->dwError = 0;
    return TRUE;
}
