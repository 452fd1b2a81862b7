const CODE_UNIT_COUNT = 0x10000;

/** A deterministic automaton that accepts a list of words. */
export class Automaton {
  /** Maps `state * CODE_UNIT_COUNT + codeUnit` to the next state. */
  readonly #transitions = new Map<number, number>();
  readonly #acceptingStates = new Set<number>();

  constructor(words: Iterable<string>) {
    for (const word of words) {
      let state = 0;
      for (let offset = 0; offset < word.length; offset++) {
        const transition = state * CODE_UNIT_COUNT + word.charCodeAt(offset);
        state = this.#transitions.get(transition) ?? this.#transitions.size + 1;
        this.#transitions.set(transition, state);
      }
      this.#acceptingStates.add(state);
    }
  }

  /** The length of the longest word that starts at `start`, or 0. */
  findLongestMatch(text: string, start: number): number {
    let longest = 0;
    let state: number | undefined = 0;
    for (let offset = start; offset < text.length; offset++) {
      state = this.#transitions.get(state * CODE_UNIT_COUNT + text.charCodeAt(offset));
      if (state === undefined) break;
      if (this.#acceptingStates.has(state)) longest = offset + 1 - start;
    }
    return longest;
  }

  /** Whether the suffix of `text` from `start` is one of the words. */
  accepts(text: string, start = 0): boolean {
    return start < text.length && this.findLongestMatch(text, start) === text.length - start;
  }
}
