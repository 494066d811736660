from minimarket.core.dataset import Item


def look_alikes(items: list[Item]) -> list[tuple[Item, Item]]:
    return []
