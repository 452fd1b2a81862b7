import { formatMessage } from '../../../protocol/catalog/index.ts';
import type { KachiClient } from '../../../protocol/client.ts';
import { KachiError } from '../../../protocol/errors.ts';
import { type Hit, MAX_LIMIT, type QueryReply, type QueryRequest } from '../../../protocol/messages/query.ts';
import { wholeNumber } from '../../../protocol/settings/values.ts';
import { formatMismatch, listValidationIssues } from '../../../protocol/validation.ts';
import { VERSION } from '../../common/package.ts';
import { getIdentity } from '../http/authentication.ts';
import type { Form } from '../http/body.ts';
import type { RequestContext } from '../http/context.ts';
import { getErrorResponseOptions } from '../http/errors.ts';
import { consumeQueryQuota } from '../http/quota.ts';
import { sendJson } from '../http/response.ts';
import { createQueryRequest, getPagingFields, getSearchPath } from '../http/search-request.ts';
import { isFeedFormat, sendFeed } from './feeds.ts';
import { recoverQuery } from './query-recovery.ts';

const PAGE_NUMBER = wholeNumber(1);
const PAGE_SIZE = wholeNumber(1, MAX_LIMIT);
const DEFAULT_PAGE_SIZE = 10;
const CATEGORY = 'general';

interface ResultPage {
  reply: QueryReply;
  offset: number;
  limit: number;
}

/** Handles `/search` with a `format`: SearXNG's JSON, or a feed. Errors also use SearXNG's format. */
export async function handleSearxngSearch(context: RequestContext, form: Form): Promise<Response> {
  const { q, format } = form;
  try {
    if (format !== 'json' && !isFeedFormat(format)) {
      throw new KachiError('denied', formatMismatch('format', formatMessage('validation.format'), format));
    }
    if (!q) throw new KachiError('bad_request', formatMessage('request.emptyQuery'));
    const now = Date.now();
    const resultPage = await fetchResultPage(context, form, now);
    if (format === 'json')
      return sendJson(context, {
        ...toSearxngReply(q, resultPage),
        ...getPagingFields(form, resultPage.reply.searchId, now),
      });
    const { reply, offset, limit } = resultPage;
    const items = reply.hits.map(({ url, title, snippet, date }) => ({
      url,
      title,
      summary: snippet,
      at: Date.parse(date ?? '') || undefined,
    }));
    const paging = { total: reply.total, offset, limit };
    return sendFeed(context, format, {
      title: `${q} · Kachi`,
      path: getSearchPath({ form }),
      items,
      paging,
    });
  } catch (error) {
    if (!(error instanceof KachiError)) throw error;
    return sendJson(context, { error: error.message }, getErrorResponseOptions(error));
  }
}

/** SearXNG's `/config`, against which clients check the names of engines and categories. */
export async function sendConfig(context: RequestContext): Promise<Response> {
  const engines = (await context.env.gateway.engines.listNames()).map((name) => ({
    name,
    categories: [CATEGORY],
    enabled: true,
    paging: true,
    language_support: false,
    safesearch: false,
    time_range_support: true,
  }));
  return sendJson(context, {
    instance_name: 'Kachi',
    version: VERSION,
    categories: [CATEGORY],
    engines,
    plugins: [],
    locales: { en: 'English', ko: '한국어' },
    default_locale: '',
    default_theme: 'simple',
    safe_search: 0,
  });
}

/** `language`, `categories` and `safesearch` are ignored: clients send English by default, which would hide Korean pages. */
async function fetchResultPage(context: RequestContext, form: Form, now: number): Promise<ResultPage> {
  const { client } = getIdentity(context);
  const limit = parseNumberField(form, 'count', PAGE_SIZE) ?? DEFAULT_PAGE_SIZE;
  const offset = ((parseNumberField(form, 'pageno', PAGE_NUMBER) ?? 1) - 1) * limit;
  const { query, ...requested } = createQueryRequest(context, form, now);
  const options = {
    ...requested,
    offset,
    limit,
    engines: requested.engines ?? (await selectKnownEngines(context, form)),
  };
  consumeQueryQuota(context, options);
  const reply = await client.search(query, options).catch(async (error: unknown) => {
    if (!(error instanceof KachiError && error.code === 'syntax') || form.match) throw error;
    const syntaxError = { message: error.message, position: error.position ?? 0 };
    return { ...(await searchMalformedQuery(client, { ...options, query })), syntaxError };
  });
  return { reply, offset, limit };
}

/** SearXNG accepts any text, so its clients send an unbalanced quote or bracket and expect results. */
async function searchMalformedQuery(client: KachiClient, { query, ...options }: QueryRequest): Promise<QueryReply> {
  const { text, constraint } = recoverQuery(query);
  if (!constraint) return client.search(query, { ...options, match: 'any' });
  try {
    return await (text
      ? client.search(text, { ...options, match: 'any', filter: `${options.filter ?? ''} ${constraint}` })
      : client.search(constraint, { ...options, match: 'all' }));
  } catch (error) {
    if (!(error instanceof KachiError && ['syntax', 'bad_request'].includes(error.code))) throw error;
    // The query only excludes, or `constraint` exceeds a limit. Empty text has no hits, so it violates no constraint.
    return client.search('', { ...options, match: 'any' });
  }
}

function parseNumberField(form: Form, name: string, schema: typeof PAGE_NUMBER): number | undefined {
  if (form[name] === undefined) return undefined;
  const { data } = schema.safeParse(form[name]);
  if (data !== undefined) return data;
  throw new KachiError(
    'bad_request',
    listValidationIssues(schema, form[name])[0].message.replace('The whole', `"${name}"`),
  );
}

/** As in SearXNG, unknown names are skipped. If none is known, such as "google" alone, all engines are queried. */
async function selectKnownEngines(context: RequestContext, { engines }: Form): Promise<string[] | undefined> {
  if (!engines) return undefined;
  const requested = engines.split(',').map((name) => name.trim());
  const known = (await context.env.gateway.engines.listNames()).filter((name) => requested.includes(name));
  return known.length > 0 ? known : undefined;
}

function toSearxngReply(query: string, { reply, offset }: ResultPage): object {
  return {
    query,
    number_of_results: reply.total,
    results: reply.hits.map((hit, index) => toSearxngResult(hit, offset + index + 1)),
    answers: [],
    corrections: reply.didYouMean ? [reply.didYouMean] : [],
    infoboxes: [],
    suggestions: [],
    // SearXNG's clients detect an incomplete reply only by this field.
    unresponsive_engines: [
      ...reply.missing.map(({ name, reason }) => [name, reason]),
      ...(reply.undated ?? []).map(({ engine, count }) => [
        engine,
        `${count} ${count === 1 ? 'result without a date was' : 'results without a date were'} left out`,
      ]),
    ],
    syntax_error: reply.syntaxError,
  };
}

function toSearxngResult({ url, title, snippet, engines, sources, date }: Hit, rank: number): object {
  const { protocol, host, pathname, search, hash } = new URL(url);
  return {
    url,
    title: title || url,
    content: snippet,
    engine: engines[0],
    engines,
    positions: sources?.map((source) => source.rank) ?? [rank],
    // SearXNG's score for a single engine. Clients sort by it, so it must decrease with `rank`.
    score: 1 / rank,
    category: CATEGORY,
    template: 'default.html',
    parsed_url: [protocol.slice(0, -1), host, pathname, '', search.slice(1), hash.slice(1)],
    img_src: '',
    thumbnail: '',
    priority: '',
    publishedDate: date ?? null,
  };
}
