"""User-facing errors for failures between Casekey and a service."""

from desktop.core.errors import ServiceError, UnreachableError, WrongServiceError


class ProxyRefusedError(UnreachableError):
    """The proxy or its PAC script failed, not the service."""


class NameResolutionError(UnreachableError):
    """DNS cannot resolve the service's host name."""


class OutcomeUnknownError(ServiceError):
    def __init__(self, service: str, cause: str) -> None:
        super().__init__(
            f"The outcome is unknown: {service} may or may not have saved this change. {cause}",
            "It was not sent again. Read the record to see whether it is there before trying again.",
        )


class RateLimitedError(ServiceError):
    """A rate limiter rejected the request before it reached the service, so even a write may be retried."""


def build_wrong_service_error(service: str, details: str) -> WrongServiceError:
    return WrongServiceError(
        f"That address answers, but not as {service}.",
        "Check the address. If this network asks you to sign in on a web page, do that first.",
        details,
    )
