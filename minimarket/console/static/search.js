// Finding items by what people type: any words of a name in any order, or digits of a code.

const order = new Intl.Collator([], { numeric: true });

/** Without case, accents, spaces or punctuation, so that "400g" finds "400 g" and "kellogg's" finds "Kellogg’s". */
const squeezed = (text) => text.normalize("NFKD").replace(/[^\p{L}\p{N}]/gu, "").toLowerCase();

/** `items` have a `name` and a `key`. */
export const searchable = (items) => items.map((item) => ({ ...item, text: `${squeezed(item.name)} ${squeezed(item.key)}` }));

export const byName = (items) => items.toSorted((a, b) => order.compare(a.name, b.name));

export function matching(items, query) {
  // A code's longer spellings have zeros in front.
  const words = query.split(/\s+/).map((word) => squeezed(word).replace(/^0+(?=\d{7,}$)/, ""));
  return items.filter(({ text }) => words.every((word) => text.includes(word)));
}

/** Those with a word that is the query come first, then those with one that begins with it. */
export function ranked(items, query) {
  const wanted = squeezed(query);
  const rank = ({ name }) => {
    const words = [name, ...name.split(/\s+/)].map(squeezed);
    return words[0] === wanted ? 0 : words.includes(wanted) ? 1 : words.some((word) => word.startsWith(wanted)) ? 2 : 3;
  };
  return wanted ? matching(items, query).sort((a, b) => rank(a) - rank(b)) : items;
}
