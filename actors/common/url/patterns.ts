/**
 * A pattern in robots.txt syntax: it is anchored at the start, `*` matches any text, and a final `$` anchors the end.
 */
export class WildcardPattern {
  /** The literals between the wildcards. */
  readonly parts: string[];
  readonly #isAnchored: boolean;

  constructor(pattern: string) {
    this.#isAnchored = pattern.endsWith('$');
    this.parts = (this.#isAnchored ? pattern.slice(0, -1) : pattern).split(/\*+/);
  }

  /** The leftmost match of each part suffices, so there is no backtracking. */
  matches(text: string): boolean {
    const { parts } = this;
    if (!text.startsWith(parts[0])) return false;
    if (parts.length === 1) return !this.#isAnchored || text.length === parts[0].length;
    let offset = parts[0].length;
    const unanchoredCount = this.#isAnchored ? parts.length - 1 : parts.length;
    for (let index = 1; index < unanchoredCount; index++) {
      offset = text.indexOf(parts[index], offset);
      if (offset < 0) return false;
      offset += parts[index].length;
    }
    return (
      !this.#isAnchored ||
      (text.length - parts[unanchoredCount].length >= offset && text.endsWith(parts[unanchoredCount]))
    );
  }
}

/** Characters that mean the same escaped or not. The delimiters of paths and queries do not. */
const UNRESERVED = /[\w.~-]/;
const ESCAPE_OR_UNSAFE = /%[0-9a-f]{2}|[^\w.~/?&=+;,:@!()*$-]/giu;

/** Normalises percent-encoding, so that a rule and a URL path compare equal however each was escaped. */
export function normaliseEscapes(path: string): string {
  return path.replace(ESCAPE_OR_UNSAFE, (match) => {
    if (match.length < 3) return Buffer.from(match).toString('hex').toUpperCase().replace(/../g, '%$&');
    const character = String.fromCharCode(Number.parseInt(match.slice(1), 16));
    return UNRESERVED.test(character) ? character : match.toUpperCase();
  });
}

/** `normaliseEscapes` for a pattern, in which only a final `$` is special. */
export function normalisePatternEscapes(pattern: string): string {
  return normaliseEscapes(pattern).replace(/\$(?!$)/g, '%24');
}

/** `normaliseEscapes` for a URL or its path, in which `*` and `$` are literals. */
export function normaliseUrlEscapes(url: string): string {
  return normaliseEscapes(url).replace(/[*$]/g, (match) => (match === '*' ? '%2A' : '%24'));
}
