from traceutil.errors import InputError

__all__ = ["InputError"]
