import type { Command } from 'commander';
import { createLazyAction } from '../command-helpers.ts';
import { addCrawlOptions } from '../crawl/commands.ts';

export function declareReportCommands(program: Command): void {
  program
    .command('import <files...>')
    .description('Index JSON Lines of {url, title, text}, or WARC, gzipped or not; "-" reads standard input')
    .option('--collection <name>', 'the collection of pages that specify none (default: a stored page keeps its own)')
    .action(createLazyAction(() => import('./archive/import.ts'), 'importFiles'));
  program
    .command('export <site> <file>')
    .description('Write a site\'s stored pages as WARC, gzipped if the name ends in .gz; "-" is standard output')
    .action(createLazyAction(() => import('./archive/export.ts'), 'exportSite'));
  program
    .command('backlinks <target>')
    .description('List the pages that link to a URL, or to a site given by its host name')
    .option('--csv', 'print CSV')
    .action(createLazyAction(() => import('./backlinks.ts'), 'listBacklinks'));
  addRecrawlOptions(program.command('deadlinks <site>'))
    .description("Crawl a site, and list its pages' broken links")
    .option('--no-outside', 'do not check links to other sites')
    .option('--csv', 'print CSV')
    .option('--fail', 'exit with status 1 if a link is dead')
    .option('--strict', 'exit with status 1 for blocked and unknown links and missing #fragments too')
    .action(createLazyAction(() => import('./deadlinks.ts'), 'reportDeadLinks'));
  addRecrawlOptions(program.command('mirror <site> <directory>'))
    .description('Crawl a site, and write or update a copy that opens from disk')
    .option('--no-outside', 'do not copy images, styles and scripts from other sites')
    .action(createLazyAction(() => import('./mirror/mirror.ts'), 'mirrorSite'));
  program
    .command('stats [site]')
    .description('Count servers, pages, types, sizes, status codes, depths and links')
    .action(createLazyAction(() => import('./stats.ts'), 'showStats'));
  program
    .command('whatsnew <site>')
    .description("List a site's new, changed and removed pages, the latest first")
    .option('--since <time>', 'only changes within this duration, such as 12h or 7d')
    .option('--changes <kinds>', 'some of new,changed,removed (default: all; with --json, new,changed)')
    .option('--limit <n>', 'the maximum number of pages to list (default: 50)')
    .action(createLazyAction(() => import('./whatsnew.ts'), 'listChanges'));
}

function addRecrawlOptions(command: Command): Command {
  return addCrawlOptions(command).option('--no-crawl', 'use the stored pages without recrawling');
}
