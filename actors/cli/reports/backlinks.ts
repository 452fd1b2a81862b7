import { SiteScope } from '../../common/url/site-scope.ts';
import { withCluster } from '../connection.ts';
import type { GlobalOptions } from '../context.ts';
import { formatCount, printJson, printLine, printStderr, sanitizeText } from '../terminal.ts';
import { type FormatOptions, requireSingleFormat, toCsv } from './csv.ts';

const MAX_LINKS = 1_000_000;

export async function listBacklinks(target: string, options: GlobalOptions & FormatOptions): Promise<void> {
  requireSingleFormat(options);
  const { url } = new SiteScope(target);
  await withCluster(options, ['domain'], async (client) => {
    const { links, total, partial } = await client.backlinks({ target, limit: MAX_LINKS });
    links.sort((a, b) => Number(a.from > b.from) - Number(a.from < b.from));
    if (options.json) printJson(links);
    else if (options.csv) {
      process.stdout.write(
        toCsv([['from', 'anchor', 'to'], ...links.map(({ from, anchor, to }) => [from, anchor, to ?? url])]),
      );
    } else {
      for (const { from, anchor, to } of links)
        printLine(sanitizeText(`${from}${anchor ? `  "${anchor}"` : ''}${to ? `  → ${to}` : ''}`));
      printStderr(sanitizeText(`${formatCount(total, 'link')} to ${target} from stored pages.`));
    }
    if (total > links.length) printStderr(`kachi: Only the first ${formatCount(links.length, 'link')} are listed.`);
    if (!partial) return;
    printStderr('kachi: A domain process did not answer, so links from its pages are missing.');
    process.exitCode = 1;
  });
}
