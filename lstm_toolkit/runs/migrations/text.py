"""Migrations of vocabularies and tokenizer rules."""

from lstm_toolkit.runs.migrations.stored_run import StoredRun


def migrate_format_1(run: StoredRun) -> None:
    """Format 1 does not normalize Unicode, conceal rare tokens, or parse tags such as `PER-B`."""
    match run.estimator:
        case "TextClassifier":
            run.state.update(normalizes_unicode_=False, conceals_rare_tokens_=False)
        case "Tagger":
            run.state.update(normalizes_unicode_=False, tag_affix_="prefix")
        case "LanguageModel":
            run.state.update(normalizes_unicode_=False)
        case "Translator":
            for side in run.state["sides_"]:
                side["normalizes_unicode"] = False
