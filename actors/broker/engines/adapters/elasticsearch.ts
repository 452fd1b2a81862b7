import { formatMessage } from '../../../../protocol/catalog/index.ts';
import type { EngineSettings } from '../../../../protocol/settings/engines.ts';
import type { Formula } from '../query-translation.ts';
import { getJsonValue, type JsonService } from './json.ts';

const SNIPPET_LENGTH = 300;
/** By default, a search fails if it must highlight a field of over 1,000,000 characters. */
const MAX_HIGHLIGHT_OFFSET = 999_999;
const MATCH_TYPES = { word: 'cross_fields', phrase: 'phrase', prefix: 'phrase_prefix', filter: 'phrase' };

/** The `_search` API of OpenSearch and Elasticsearch. Its `fields` setting names the fields of the documents. */
export function createElasticsearchService({ type: engineType, fields = {} }: EngineSettings): JsonService {
  const { url = 'url', title = 'title', snippet = 'content', date } = fields;
  const searchedFields = [title, snippet];

  // `simple_query_string` would drop what it cannot parse, and interprets `a -b` as "a OR NOT b".
  function createClause(formula: Formula): unknown {
    if (!('leaf' in formula)) {
      const clauses = formula.parts.map(createClause);
      return { bool: formula.type === 'and' ? { must: clauses } : { should: clauses, minimum_should_match: 1 } };
    }
    const { type, text } = formula.leaf;
    const match = { query: text, type: MATCH_TYPES[type], fields: type === 'filter' ? [title] : searchedFields };
    const clause = { multi_match: type === 'word' ? { ...match, operator: 'and' } : match };
    return formula.isNegated ? { bool: { must_not: [clause] } } : clause;
  }

  return {
    url: 'http://localhost/_search',
    endpoint: '/_search',
    headers: { authorization: 'ApiKey {key}' },
    body: ({ branch, offset }, values) => ({
      query: branch.formula
        ? createClause(branch.formula)
        : { multi_match: { query: branch.text, fields: searchedFields } },
      from: offset,
      size: values.get('count'),
      _source: date ? [url, title, date] : [url, title],
      highlight: {
        [engineType === 'opensearch' ? 'max_analyzer_offset' : 'max_analyzed_offset']: MAX_HIGHLIGHT_OFFSET,
        pre_tags: [''],
        post_tags: [''],
        fields: { [snippet]: { fragment_size: SNIPPET_LENGTH, no_match_size: SNIPPET_LENGTH, number_of_fragments: 1 } },
      },
    }),
    syntax: { or: 'groups', phrase: true, not: true, prefix: true, filters: { title: 'title:' } },
    pageSize: 100,
    fields: {
      results: 'hits.hits',
      url: `_source.${url}|${url}`,
      title: `_source.${title}`,
      snippet: `highlight.${snippet}|_source.${snippet}`,
      score: '_score',
      date: date && `_source.${date}`,
      total: 'hits.total.value|hits.total',
    },
    postProcess(page, reply) {
      const isPartial = getJsonValue(reply, 'timed_out') === true || Number(getJsonValue(reply, '_shards.failed')) > 0;
      if (isPartial) page.warning = formatMessage('engine.shardFailure');
    },
  };
}
