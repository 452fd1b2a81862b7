import type { Command } from 'commander';
import { createLazyAction } from '../command-helpers.ts';
import { addCrawlOptions } from '../crawl/commands.ts';
import { requireRocksDb } from '../native-addon.ts';

export function declareClusterCommands(program: Command): void {
  addCrawlOptions(program.command('up [urls...]'))
    .description("Run this machine's actors until stopped, and crawl the given sites")
    .option('--machine <name>', "this machine's name in the cluster")
    .action(createLazyAction(() => import('./up.ts'), 'runMachine'));
  program
    .command('actor <kind> [name]')
    .description('Run one actor and join a cluster: domain [DOMAIN], shard NUMBER, broker, verifier, alerts or gateway')
    .option('--machine <name>', "this machine's name in the cluster")
    .action(createLazyAction(() => import('./actor.ts'), 'runActor'));
  program
    .command('reindex')
    .description(
      "Rebuild the index from the stored pages, with the settings' shards and dictionary, while search stays up",
    )
    .action(createLazyAction(() => import('./reindex.ts'), 'rebuildIndex'));
  program
    .command('drain <target>')
    .description('Migrate the domains of a machine, or of one domain process, to others')
    .action(createLazyAction(() => import('./drain.ts'), 'drainDomains'));
  program
    .command('backup <directory>')
    .description('Copy everything that cannot be rebuilt into a new directory, while the cluster runs')
    .action(createLazyAction(() => import('./backup.ts'), 'createBackup'));
  program
    .command('restore <directory>')
    .description('Restore a backup into a new data directory')
    .option('--machine <name>', "this machine's name in the cluster")
    .action(createLazyAction(() => requireRocksDb().then(() => import('./restore.ts')), 'restoreBackup'));
}

export function declareStatusCommand(program: Command): void {
  program
    .command('status')
    .description('Show the running actors')
    .option('--follow', "refresh continuously, with charts and each site's progress")
    .action(createLazyAction(() => import('./status.ts'), 'showStatus'));
}
