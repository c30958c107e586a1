"""Which models are served."""

from fastapi import APIRouter

router = APIRouter()
