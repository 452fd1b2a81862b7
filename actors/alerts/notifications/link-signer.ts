import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import { LINK_PATHS } from '../../../protocol/messages/notifications.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { Table } from '../../runtime/state/table.ts';
import { TABLES } from '../../runtime/state/tables.ts';

const SIGNATURE_LENGTH = 22;
const DEFAULT_LISTEN = { host: '127.0.0.1', port: 7700 };

/** The gateway's path for each token purpose. The keys are part of the tokens in mail that was already sent. */
const PATHS_BY_PURPOSE = {
  feed: LINK_PATHS.feed,
  confirm: LINK_PATHS.confirm,
  watch: LINK_PATHS.unsubscribe,
  profile: LINK_PATHS.unsubscribe,
  digest: LINK_PATHS.unsubscribe,
};
export type TokenPurpose = keyof typeof PATHS_BY_PURPOSE;

export function createUnknownLinkError(): KachiError {
  return new KachiError('not_found', formatMessage('alerts.unknownLink'));
}

/** Signs and verifies the links in notifications. A token is `purpose.key.signature`, so no token is stored. */
export class LinkSigner {
  readonly #runtime: Runtime;
  readonly #table: Table<string>;
  #secret: string | undefined;
  #lastGatewayUrl: string | undefined;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#table = runtime.state.table(TABLES.linkSettings);
  }

  /** Stores the URL of this machine's gateway, for links in the mail that commands send while no gateway runs. */
  trackGatewayUrl(): void {
    this.#runtime.membership.onStatus((status) => {
      if (status.kind !== 'gateway' || status.machine !== this.#runtime.machine) return;
      if (status.url === this.#lastGatewayUrl) return;
      this.#lastGatewayUrl = status.url;
      this.#table.put('gateway', status.url).catch(() => {
        this.#lastGatewayUrl = undefined;
      });
    });
  }

  async createUrl(purpose: TokenPurpose, key: string): Promise<string> {
    return `${await this.#getOrigin()}${PATHS_BY_PURPOSE[purpose]}${await this.#createToken(purpose, key)}`;
  }

  async getDirectoryUrl(): Promise<string> {
    return `${await this.#getOrigin()}/directory`;
  }

  async verifyToken<Expected extends TokenPurpose>(
    token: string,
    ...purposes: Expected[]
  ): Promise<{ purpose: Expected; key: string }> {
    const [name, key = ''] = token.split('.');
    const purpose = purposes.find((candidate) => candidate === name);
    if (!purpose) throw createUnknownLinkError();
    const [actual, expected] = [Buffer.from(token), Buffer.from(await this.#createToken(purpose, key))];
    if (actual.length !== expected.length || !timingSafeEqual(actual, expected)) throw createUnknownLinkError();
    return { purpose, key };
  }

  async #createToken(purpose: TokenPurpose, key: string): Promise<string> {
    this.#secret ??= await this.#table.update('secret', (current) => current ?? randomBytes(32).toString('hex'));
    // Hexadecimal, since mail clients exclude a final "-" or "_" from a link.
    const signature = createHmac('sha256', this.#secret).update(`${purpose}.${key}`).digest('hex');
    return `${purpose}.${key}.${signature.slice(0, SIGNATURE_LENGTH)}`;
  }

  async #getOrigin(): Promise<string> {
    const { settings, membership } = this.#runtime;
    const currentUrl =
      settings.http.publicUrl ?? membership.listKnown('gateway').find((each) => !membership.isUnresponsive(each))?.url;
    if (currentUrl) return currentUrl;
    this.#lastGatewayUrl ??= (await this.#table.get('gateway')) ?? '';
    const { listen } = settings.http;
    if (!listen?.port && this.#lastGatewayUrl) return this.#lastGatewayUrl;
    const { host, port } = listen?.port ? listen : DEFAULT_LISTEN;
    if (host === '0.0.0.0' || host === '::') return `http://${DEFAULT_LISTEN.host}:${port}`;
    return `http://${host.includes(':') ? `[${host}]` : host}:${port}`;
  }
}
