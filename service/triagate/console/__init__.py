"""The pages at /console, and the few routes that only they need."""

from fastapi import APIRouter

from triagate.console import cases, pages

router = APIRouter(include_in_schema=False)
router.include_router(pages.router)
router.include_router(cases.router)

__all__ = ["router"]
