from surecall.store.answering import close_unanswered, result_of

__all__ = ["close_unanswered", "result_of"]
