import type { Clause } from '../../../protocol/messages/internal/shard.ts';
import { type Analyser, NO_TERM, type Tokens } from '../analysis/analyser.ts';
import { analyseFields, ensureLanguage, type FieldSink } from '../analysis/fields.ts';
import type { Document } from '../document/document.ts';

/**
 * Returns a function that evaluates clauses on `document` as the index would. It is valid until `analyser.trimCache()`.
 */
export function createClauseEvaluator(
  url: string,
  document: Document,
  analyser: Analyser,
): (clause: Clause) => boolean {
  const { vocabulary } = analyser;
  const fields: Int32Array[] = [];
  /** Indexed like `fields`. */
  const blockStarts: Set<number>[] = [];
  const spellingIds: Int32Array[] = [];
  const filters: number[] = [];
  const addField = ({ count, terms, spellings }: Tokens): void => {
    fields.push(terms.slice(0, count));
    spellingIds.push(spellings.slice(0, count));
  };
  const sink: FieldSink = {
    addField,
    addBody: addField,
    addFilter: (term) => filters.push(term),
    addBlockStarts(positions) {
      blockStarts[fields.length] = new Set(positions);
    },
  };
  analyseFields(new URL(url), ensureLanguage(document), analyser, sink);
  const allTermIds = [...fields, ...spellingIds, Int32Array.from(filters)];

  const matchesClause = (clause: Clause): boolean => {
    switch (clause.type) {
      case 'term':
        return allTermIds.some((ids) => ids.includes(vocabulary.intern(clause.term)));
      case 'range': {
        const isInRange = (id: number): boolean =>
          id !== NO_TERM && vocabulary.getTerm(id) >= clause.from && vocabulary.getTerm(id) < clause.to;
        return allTermIds.some((ids) => ids.some(isInRange));
      }
      case 'phrase': {
        const phrase = clause.terms.map((term) => vocabulary.intern(term));
        return fields.some((ids, index) => hasPhrase(ids, phrase, blockStarts[index]));
      }
      case 'not':
        return !matchesClause(clause.clause);
      default:
        return clause.type === 'and' ? clause.clauses.every(matchesClause) : clause.clauses.some(matchesClause);
    }
  };
  return matchesClause;
}

function hasPhrase(field: Int32Array, phrase: number[], blockStarts: Set<number> | undefined): boolean {
  for (let start = field.indexOf(phrase[0]); start >= 0; start = field.indexOf(phrase[0], start + 1)) {
    const continuesPhrase = (term: number, offset: number): boolean =>
      field[start + offset] === term && (offset === 0 || !blockStarts?.has(start + offset));
    if (phrase.every(continuesPhrase)) return true;
  }
  return false;
}
