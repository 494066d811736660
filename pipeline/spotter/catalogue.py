"""Which of a run's items it goes on knowing when it is trained again."""

from collections.abc import Mapping, Sequence

from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.dataset.index import list_removed
from minimarket.dataset.lookup import choose_item
from minimarket.pipeline.spotter.store import Store


def carried_over(
    known: Mapping[str, str], store: Store, sources: Mapping[str, str], data: PathLike, forget: Sequence[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """The keys and names that are kept, and the new key of each item that has one.

    `sources` has the fingerprint of each item of `data`. That may be one new item's folder, so an item is not
    forgotten merely for being absent.
    """
    studied = {key: source for key in known if (source := store.source(key))}
    unwanted = {choose_item(item, known, store.folder) for item in forget}
    if present := sorted(unwanted & sources.keys()):
        raise MinimarketError(f"{data}: still has {present[0]}, so it would be learnt again. Remove it there first.")
    unwanted |= {listed.key for _, listed in list_removed(data)} - sources.keys()
    # The same views under another code are the same item, which must not be its own rival.
    keys = {source: key for key, source in sources.items()}
    renamed = {key: keys[source] for key, source in studied.items() if key not in sources and source in keys}
    return {key: known[key] for key in studied if key not in unwanted and key not in renamed}, renamed
