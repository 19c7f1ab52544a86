"""Creatura's control layer for other frameworks' loops. Every rule is in `creatura host`.

Each framework has a module: `agent_framework`, `semantic_kernel` and `hermes`.
"""

from .layer import Admission, Layer, LayerError

__all__ = ["Admission", "Layer", "LayerError"]
