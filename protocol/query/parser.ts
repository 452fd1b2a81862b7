import { formatMessage } from '../catalog/index.ts';
import { createSyntaxError, startsOperand, type Token, tokenise } from './lexer.ts';
import { listPositiveLeaves, type QueryTree } from './tree.ts';

export const MAX_NESTING = 64;

/** Parses a Boolean query. NOT binds tightest, then AND, then OR. Throws a `syntax` error with a position. */
export function parseQuery(query: string): QueryTree {
  return parseTokens(tokenise(query));
}

export function parseTokens(tokens: Token[]): QueryTree {
  if (tokens.length === 0) throw createSyntaxError(formatMessage('query.empty'), 0);
  const tree = new Parser(tokens).parse();
  if (listPositiveLeaves(tree).length === 0) {
    const position = tokens.find((token) => token.type === 'not')?.position ?? 0;
    throw createSyntaxError(formatMessage('query.onlyExclusions'), position);
  }
  return tree;
}

/** Parses a request's `filter`. Unlike a query, it may be empty or have only exclusions. */
export function parseFilter(filter: string): QueryTree | undefined {
  const tokens = tokenise(filter);
  return tokens.length === 0 ? undefined : new Parser(tokens).parse();
}

class Parser {
  readonly #tokens: Token[];
  #index = 0;

  constructor(tokens: Token[]) {
    this.#tokens = tokens;
  }

  parse(): QueryTree {
    const tree = this.#parseOr(0);
    if (this.#index < this.#tokens.length) throw this.#createUnopenedBracketError();
    return tree;
  }

  #parseOr(depth: number): QueryTree {
    const children = [this.#parseAnd(depth)];
    while (this.#accept('or')) children.push(this.#parseAnd(depth));
    return children.length === 1 ? children[0] : { type: 'or', children };
  }

  #parseAnd(depth: number): QueryTree {
    const children = [this.#parseOperand(depth)];
    while (this.#accept('and') || startsOperand(this.#tokens[this.#index])) children.push(this.#parseOperand(depth));
    return children.length === 1 ? children[0] : { type: 'and', children };
  }

  #parseOperand(depth: number): QueryTree {
    const token: Token | undefined = this.#tokens[this.#index];
    if (!token || !startsOperand(token)) throw this.#createMissingOperandError(token);
    if (depth > MAX_NESTING)
      throw createSyntaxError(formatMessage('query.tooDeep', { limit: MAX_NESTING }), token.position);
    this.#index++;
    if (token.type === 'not') return { type: 'not', child: this.#parseOperand(depth + 1) };
    if (token.type !== 'open') return token as QueryTree;
    const group = this.#parseOr(depth + 1);
    if (!this.#accept('close')) throw createSyntaxError(formatMessage('query.unclosedBracket'), token.position);
    return group;
  }

  #accept(type: Token['type']): boolean {
    if (this.#tokens[this.#index]?.type !== type) return false;
    this.#index++;
    return true;
  }

  #createMissingOperandError(found: Token | undefined): Error {
    const previous: Token | undefined = this.#tokens[this.#index - 1];
    if (found && found.type !== 'close')
      return createSyntaxError(formatMessage('query.missingLeftOperand', { operator: found.text }), found.position);
    return previous
      ? createSyntaxError(formatMessage('query.missingRightOperand', { operator: previous.text }), previous.position)
      : this.#createUnopenedBracketError();
  }

  #createUnopenedBracketError(): Error {
    return createSyntaxError(formatMessage('query.unopenedBracket'), this.#tokens[this.#index].position);
  }
}
