import { z } from 'zod';
import { MAX_NEWS_ITEMS, NEWS_CHANGES, type NewsItem } from '../../../protocol/messages/reports.ts';
import { duration, wholeNumber } from '../../../protocol/settings/values.ts';
import { SiteScope } from '../../common/url/site-scope.ts';
import { withCluster } from '../connection.ts';
import { type GlobalOptions, readOption } from '../context.ts';
import { formatTable, printJson, printLine, printStderr } from '../terminal.ts';

const DEFAULT_LIMIT = 50;
const MAX_LIMIT = 1_000_000;

interface Options extends GlobalOptions {
  since?: string;
  changes?: string;
  limit?: string;
}

export async function listChanges(siteArgument: string, options: Options): Promise<void> {
  const site = new SiteScope(siteArgument).name;
  const since = options.since === undefined ? 0 : Date.now() - readOption('--since', duration, options.since);
  const limit = readOption('--limit', wholeNumber(1, MAX_LIMIT).default(DEFAULT_LIMIT), options.limit);
  // As in the `whatsNew` request, JSON output includes removals only if `--changes` lists them.
  const defaultChanges = options.json ? undefined : [...NEWS_CHANGES];
  const changes =
    options.changes?.split(',').map((name) => readOption('--changes', z.enum(NEWS_CHANGES), name)) ?? defaultChanges;
  await withCluster(options, ['domain'], async (client) => {
    const pages: NewsItem[] = [];
    let after: string | undefined;
    do {
      const batchSize = Math.min(limit - pages.length, MAX_NEWS_ITEMS);
      const reply = await client.whatsNew({ site, since, changes, after, limit: batchSize });
      pages.push(...reply.pages);
      after = reply.next;
    } while (after !== undefined && pages.length < limit);

    const rows = pages.map(({ at, change, url, title }) => [
      `${new Date(at).toISOString().slice(0, 16)}Z`,
      change,
      url,
      title,
    ]);
    if (options.json) printJson(pages);
    else if (rows.length > 0) printLine(formatTable(rows));
    else printStderr(`Kachi has seen no matching change on ${site}${since > 0 ? ' in that time' : ''}.`);
    if (after !== undefined) printStderr(`There are earlier changes. Raise --limit above ${limit} to list them.`);
  });
}
