import type { Command } from 'commander';
import { appendValue, createLazyAction } from '../command-helpers.ts';

function addSubscriptionOptions(command: Command): Command {
  return command
    .option('--email <address>', 'mail the notices to this address')
    .option('--webhook <url>', 'or POST them, as JSON, to this URL')
    .option('--feed <name>', 'or only list them, in the Atom feed of this name')
    .option('--every <time>', 'the interval between checks, such as 15m, 1h or 7d (default: 1d)')
    .option('--language <code>', 'write the notices in en or ko (default: mail.language)');
}

const EMAIL_FILTER_OPTION = ['--email <address>', 'only those of this address'] as const;
const ENGINES_OPTION = ['--engines <names>', 'the engines to query, separated by commas (default: all)'] as const;

function declareWatchCommands(watch: Command): void {
  const importActions = () => import('./watches.ts');
  addSubscriptionOptions(watch.command('add <url>'))
    .description('Watch a page. Adding it again changes its options')
    .option('--selector <css>', 'watch only this part of the page')
    .option('--ignore <pattern>', 'a regular expression for text to ignore; may be repeated', appendValue)
    .option('--exact', 'count volatile values, such as clocks and tokens, as changes too')
    .action(createLazyAction(importActions, 'addWatch'));
  for (const [name, action, usage, description] of [
    ['list', 'listWatches', '[id-or-url]', 'List the watches'],
    ['remove', 'removeWatch', '<id-or-url>', 'Remove a watch, or every watch of a URL'],
    ['check', 'checkWatches', '[id-or-url]', 'Check the watches now, and return when the notices are sent'],
  ] as const) {
    watch
      .command(`${name} ${usage}`)
      .description(description)
      .option(...EMAIL_FILTER_OPTION)
      .action(createLazyAction(importActions, action));
  }
}

function declareSavedQueryCommands(profile: Command): void {
  const importActions = () => import('./saved-queries.ts');
  addSubscriptionOptions(profile.command('add [query...]'))
    .description('Save a query. The results that it has now are the baseline')
    .option('--subject <path>', 'follow a subject instead of a query')
    .option(...ENGINES_OPTION)
    .action(createLazyAction(importActions, 'addSavedQuery'));
  for (const [name, action, usage, description] of [
    ['list', 'listSavedQueries', '[id-or-query...]', 'List the profiles'],
    ['remove', 'removeSavedQuery', '<id-or-query...>', 'Remove a profile, or every profile of a query or subject'],
    ['run', 'runSavedQueries', '[id-or-query...]', 'Run the profiles now, and return when the notices are sent'],
  ] as const) {
    profile
      .command(`${name} ${usage}`)
      .description(description)
      .option(...EMAIL_FILTER_OPTION)
      .action(createLazyAction(importActions, action));
  }
}

function declareSubjectCommands(subject: Command): void {
  const importActions = () => import('./subjects.ts');
  subject
    .command('add <path> [query...]')
    .description('Add a subject such as Science/Astronomy. Without a query, its last name is the query')
    .option('--every <time>', 'the interval between refreshes (default: 1d)')
    .option(...ENGINES_OPTION)
    .action(createLazyAction(importActions, 'addSubject'));
  subject.command('list').description('Show the catalogue').action(createLazyAction(importActions, 'listSubjects'));
  subject
    .command('show <path>')
    .description("Show a subject's stored results")
    .option('--limit <n>', 'how many to show (default: 20)')
    .option('--offset <n>', 'how many to skip')
    .action(createLazyAction(importActions, 'showSubject'));
  subject
    .command('remove <path>')
    .description('Remove a subject and those under it, and notify their followers')
    .action(createLazyAction(importActions, 'removeSubject'));
  subject
    .command('refresh [path]')
    .description('Refresh subjects now, and notify their followers of new results')
    .action(createLazyAction(importActions, 'refreshSubjects'));
}

export function declareAlertCommands(program: Command): void {
  declareWatchCommands(program.command('watch').description('Get a notice when a page changes'));
  declareSavedQueryCommands(program.command('profile').description('Get a notice when a query has new results'));
  declareSubjectCommands(program.command('subject').description('Keep a catalogue of stored queries'));
}
