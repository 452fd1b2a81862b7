import type { Command } from 'commander';
import { appendValue, createLazyAction } from '../command-helpers.ts';

export function declareSearchCommand(program: Command): void {
  program
    .command('search [query...]')
    .description('Search')
    .option('--limit <n>', 'how many hits to show (default: 10)')
    .option('--offset <n>', 'how many hits to skip')
    .option('--match <mode>', 'auto, all or any (default: auto)')
    .option(
      '--engines <names>',
      'the engines to query, such as local,wikipedia (default: all that are configured)',
      appendValue,
    )
    .option('--collection <names>', 'search only these collections (default: all)', appendValue)
    .option('--fusion <method>', 'combsum, combmnz or rrf')
    .option('--verify', 'fetch each hit, and drop dead links, spam and pages that no longer match')
    .option('--count', 'count every match')
    .option('--sites [n]', 'list the sites with the most matches (default: 10)')
    .option('--per-site <n>', 'show at most this many hits from one host')
    .option('--duplicates', 'show every copy of a page')
    .option('--explain', "show how each hit's score was computed")
    .option('--like <url>', 'find pages like this indexed one, in place of a query')
    // In `search cats -dogs`, `-dogs` is a query term and not an option.
    .allowUnknownOption()
    .action(createLazyAction(() => import('./search.ts'), 'runSearch'));
}

export function declareMcpCommand(program: Command): void {
  program
    .command('mcp')
    .description('Serve search to an AI assistant, by the Model Context Protocol on standard input and output')
    .action(createLazyAction(() => import('./mcp.ts'), 'serveMcp'));
}
