#!/usr/bin/env node
import { Command, CommanderError, Option } from 'commander';
import { KachiError } from '../../protocol/errors.ts';
import { VERSION } from '../common/package.ts';
import { declareAccessCommands } from './access/commands.ts';
import { declareAlertCommands } from './alerts/commands.ts';
import { declareClusterCommands, declareStatusCommand } from './cluster/commands.ts';
import { declareCrawlCommands } from './crawl/commands.ts';
import { declareReportCommands } from './reports/commands.ts';
import { declareMcpCommand, declareSearchCommand } from './search/commands.ts';
import { printJson, sanitizeText } from './terminal.ts';

const EXIT_FAILURE = 1;
const EXIT_USAGE = 2;
const USAGE_ERROR_CODES = ['syntax', 'bad_request', 'bad_setting', 'too_large'];

const program = new Command('kachi')
  .description('A web search cluster: crawls your sites and serves search over them.')
  .version(VERSION)
  .option('--config <file>', 'the settings (default: ./cluster.yaml if it exists)')
  .option('--data <directory>', 'the data directory (default: ./kachi-data)')
  .option('--server <url>', 'use the cluster on this NATS server, as nats://user:password@host:port')
  .addOption(new Option('--key <key>', "read with an API key's rights, not the operator's").env('KACHI_KEY'))
  .option('--json', 'print results as JSON')
  .configureHelp({ showGlobalOptions: true })
  .exitOverride();
// This is the order of the commands in `kachi help`.
for (const declareCommands of [
  declareClusterCommands,
  declareCrawlCommands,
  declareSearchCommand,
  declareReportCommands,
  declareAlertCommands,
  declareAccessCommands,
  declareStatusCommand,
  declareMcpCommand,
])
  declareCommands(program);

// Exit quietly on EPIPE, as when the output is piped to `head`.
process.stdout.on('error', () => process.exit(0));

try {
  await program.parseAsync();
} catch (cause) {
  process.exitCode =
    cause instanceof CommanderError ? Math.sign(cause.exitCode) * EXIT_USAGE : reportError(KachiError.from(cause));
}
// Flush both streams and exit, since a failed or interrupted command may have left open handles.
process.stdout.write('', () => process.stderr.write('', () => process.exit()));

function reportError(error: KachiError): number {
  if (program.opts().json) printJson({ error });
  process.stderr.write(`kachi: ${error.message.split('\n').map(sanitizeText).join('\n')}\n`);
  return USAGE_ERROR_CODES.includes(error.code) ? EXIT_USAGE : EXIT_FAILURE;
}
