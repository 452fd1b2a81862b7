import type { Command } from 'commander';
import { createLazyAction } from '../command-helpers.ts';

export function declareAccessCommands(program: Command): void {
  const importActions = () => import('./access.ts');
  const key = program.command('key').description('Manage the API keys that read private collections');
  key
    .command('create <name>')
    .description('Create a key, and print it once')
    .requiredOption(
      '--collections <names>',
      'the collections that it reads beside the public ones, such as private,payroll',
    )
    .action(createLazyAction(importActions, 'createKey'));
  key.command('list').description('List the keys').action(createLazyAction(importActions, 'listKeys'));
  key
    .command('revoke <name>')
    .description('Revoke a key, and end its sessions')
    .action(createLazyAction(importActions, 'revokeKey'));
  program
    .command('token')
    .description("Manage the operator's token")
    .command('rotate')
    .description("Replace the token, end the operator's sessions, and print the new one")
    .action(createLazyAction(importActions, 'rotateToken'));
  const collection = program.command('collection').description('Manage the collections of pages');
  collection
    .command('list')
    .description('List the collections, with their access and their numbers of pages')
    .action(createLazyAction(importActions, 'listCollections'));
  collection
    .command('move <target> <name>')
    .description('Move a site, given by its host name, or one page, given by its URL, to a collection')
    .action(createLazyAction(importActions, 'moveToCollection'));
}
