import type { Command } from 'commander';
import { appendValue, createLazyAction } from '../command-helpers.ts';

export function addCrawlOptions(command: Command): Command {
  return command
    .option('--delay <time>', 'the delay between requests to a host, such as 0, 250ms or 2s (default: 1s)')
    .option('--max-pages <n>', 'stop after this many pages of each site')
    .option('--depth <n>', 'follow links at most this many hops from a seed')
    .option('--order <order>', 'breadth or depth (default: breadth)')
    .option('--scope <scope>', 'site, path, web, or a suffix such as ac.kr (default: site)')
    .option('--include <pattern>', 'follow only URLs that match, such as /docs/; may be repeated', appendValue)
    .option('--exclude <pattern>', "follow no URL that matches, such as '*.pdf$'; may be repeated", appendValue)
    .option('--budget <n>', 'stop the whole crawl after this many URLs (default with --scope web: 10000)')
    .option('--encoding <name>', 'the encoding of pages that declare none and are not UTF-8, such as euc-kr')
    .option(
      '--collection <name>',
      "the collection of the sites' pages (default: the site's own; private with credentials)",
    )
    .option('--seeds <file>', 'more URLs, one per line; - reads standard input');
}

export function declareCrawlCommands(program: Command): void {
  addCrawlOptions(program.command('crawl [urls...]'))
    .description('Crawl sites, and return when their pages are searchable')
    .action(createLazyAction(() => import('./crawl.ts'), 'crawlSites'));
  program
    .command('explain <url>')
    .description('Explain why a page is or is not in the index, and when it is next due')
    .action(createLazyAction(() => import('./sites.ts'), 'explainUrl'));
  program
    .command('sites [text]')
    .description('List the crawled and imported sites, or those whose name contains the text')
    .action(createLazyAction(() => import('./sites.ts'), 'listSites'));
  program
    .command('pause <site>')
    .description('Stop fetching from a site until it is resumed')
    .action(createLazyAction(() => import('./sites.ts'), 'pauseSite'));
  program
    .command('resume <site>')
    .description('Resume the crawl of a paused site')
    .action(createLazyAction(() => import('./sites.ts'), 'resumeSite'));
  program
    .command('remove <target>')
    .description('Remove a site, given by its host name, or one page, given by its URL')
    .action(createLazyAction(() => import('./sites.ts'), 'removePages'));
}
