import { KachiError } from '../../../protocol/errors.ts';
import {
  type Hit,
  type ParsedQueryRequest,
  type QueryReply,
  query,
  splitSnippet,
} from '../../../protocol/messages/query.ts';
import { similar } from '../../../protocol/messages/search.ts';
import { DEFAULT_COLLECTION } from '../../../protocol/settings/collections.ts';
import { wholeNumber } from '../../../protocol/settings/values.ts';
import { validate } from '../../../protocol/validation.ts';
import { withCluster } from '../connection.ts';
import { type GlobalOptions, readOption, splitNames } from '../context.ts';
import { applyStyle, formatCount, formatTable, printJson, printLine, printStderr, sanitizeText } from '../terminal.ts';

interface SearchOptions extends GlobalOptions {
  limit?: string;
  offset?: string;
  match?: string;
  engines?: string[];
  collection?: string[];
  fusion?: string;
  verify?: boolean;
  count?: boolean;
  sites?: string | true;
  perSite?: string;
  duplicates?: boolean;
  explain?: boolean;
  like?: string;
}

const DEFAULT_SITE_COUNT = 10;
const MAX_PRINTED_DROPPED = 20;

export async function runSearch(words: string[], options: SearchOptions): Promise<void> {
  const unknownOption = words.find((word) => /^--[\w-]+(=|$)/.test(word) && !process.argv.includes('--'));
  if (unknownOption)
    throw new KachiError(
      'bad_setting',
      `Unknown option ${unknownOption}. To search for it, put "--" before the query.`,
    );
  if (options.like !== undefined) return findSimilar(words, options);
  const request = createRequest(words, options);
  await withCluster(options, request.verify ? ['verifier'] : [], async (client) => {
    const reply = await client.search(request.query, request).catch((error: unknown) => {
      if (error instanceof KachiError && error.position !== undefined)
        printStderr(formatCaret(request.query, error.position));
      throw error;
    });
    if (options.json) printJson(reply);
    else printResults(reply, request);
  });
}

function createRequest(words: string[], options: SearchOptions): ParsedQueryRequest {
  const { match, fusion, verify, count, duplicates, explain, sites } = options;
  // In `search --sites cats`, a non-numeric value of `--sites` is the first query term.
  const isQueryWord = typeof sites === 'string' && !/^\d+$/.test(sites);
  const text = (isQueryWord ? [sites, ...words] : words).join(' ');
  if (words.length === 0 && !isQueryWord) throw new KachiError('bad_setting', 'Give a query: kachi search QUERY');
  return validate(query.request, {
    ...{ query: text, match, fusion, verify, count, duplicates, explain },
    limit: readOption('--limit', wholeNumber(0).optional(), options.limit),
    offset: readOption('--offset', wholeNumber(0).optional(), options.offset),
    engines: splitNames(options.engines),
    collections: splitNames(options.collection),
    sites: sites === true || isQueryWord ? DEFAULT_SITE_COUNT : readOption('--sites', wholeNumber(0).optional(), sites),
    perSite: readOption('--per-site', wholeNumber(1).optional(), options.perSite),
  });
}

async function findSimilar(words: string[], options: SearchOptions): Promise<void> {
  if (words.length > 0) throw new KachiError('bad_setting', 'Give either a query or --like, not both.');
  const limit = readOption('--limit', wholeNumber(1).optional(), options.limit);
  const request = validate(similar.request, { url: options.like, limit, collections: splitNames(options.collection) });
  const reply = await withCluster(options, [], (client) => client.similar(request));
  if (options.json) return printJson(reply);
  for (const [index, hit] of reply.hits.entries()) printLine(formatHit(hit, index + 1));
  printStderr(`${formatCount(reply.hits.length, 'similar page')}.${reply.partial ? ' A shard did not answer.' : ''}`);
}

/** Formats `text` with a caret under the character at `position`. CJK characters are two columns wide. */
function formatCaret(text: string, position: number): string {
  const before = sanitizeText(text.slice(0, position)).replace(
    /[\p{sc=Hangul}\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\u3000\uff01-\uff60]/gu,
    '  ',
  );
  return `  ${sanitizeText(text)}\n  ${' '.repeat(before.length)}^`;
}

function printResults(reply: QueryReply, { offset, explain = false }: ParsedQueryRequest): void {
  const {
    hits,
    total,
    totalExact,
    relaxed,
    missing,
    dropped,
    sites = [],
    didYouMean,
    syntaxError,
    undated = [],
  } = reply;
  for (const [index, hit] of hits.entries()) printLine(formatHit(hit, offset + index + 1, explain));
  if (sites.length > 0)
    printLine(`${formatTable(sites.map(({ site, count }) => [site, count.toLocaleString('en')]))}\n`);
  printStderr(
    `${totalExact ? '' : 'At least '}${formatCount(total, 'page')}${relaxed && !syntaxError ? ' for the relaxed query; "--match all" reads it strictly' : ''}.`,
  );
  if (syntaxError)
    printStderr(sanitizeText(`Searched as plain text. At position ${syntaxError.position}: ${syntaxError.message}`));
  for (const { engine, count } of undated)
    printStderr(sanitizeText(`Left out ${formatCount(count, 'page')} of ${engine} without a date.`));
  if (didYouMean) printStderr(sanitizeText(`Did you mean: ${didYouMean}`));
  for (const { url, reason } of dropped.slice(0, MAX_PRINTED_DROPPED))
    printStderr(sanitizeText(`Dropped ${url}: ${reason}`));
  if (dropped.length > MAX_PRINTED_DROPPED)
    printStderr(`${dropped.length - MAX_PRINTED_DROPPED} more were dropped; --json lists them.`);
  for (const { name, reason } of missing) printStderr(sanitizeText(`Incomplete: ${name} did not answer. ${reason}`));
}

function formatHit(hit: Hit, rank: number, explain = false): string {
  const snippet = splitSnippet(hit).map(({ text, isMatch }) =>
    isMatch ? applyStyle('bold', sanitizeText(text)) : sanitizeText(text),
  );
  const details = [formatProvenance(hit), ...(explain ? formatExplanation(hit) : [])].filter(Boolean);
  const lines = [
    `${rank}. ${applyStyle('bold', sanitizeText(hit.title || hit.url))}`,
    applyStyle('cyan', sanitizeText(hit.url)),
    snippet.join(''),
    ...details.map((line) => applyStyle('dim', sanitizeText(line))),
  ];
  return `${lines.filter(Boolean).join('\n   ')}\n`;
}

function formatProvenance({ collection, sources = [], verified, unverifiedReason }: Hit): string {
  const labels = collection && collection !== DEFAULT_COLLECTION ? [`collection ${collection}`] : [];
  const ranks = [...labels, ...sources.map(({ engine, rank }) => `${engine} #${rank}`)].join(', ');
  return verified === undefined ? ranks : `${ranks}; ${verified ? 'verified' : `unverified: ${unverifiedReason}`}`;
}

function formatExplanation({ score, explanation, scoreParts = [] }: Hit): string[] {
  return [
    `score ${score.toFixed(4)}${explanation ? ` = ${explanation}` : ''}`,
    ...scoreParts.map(({ part, score: partScore, detail }) => `  ${partScore.toFixed(4)} ${part}: ${detail}`),
  ];
}
