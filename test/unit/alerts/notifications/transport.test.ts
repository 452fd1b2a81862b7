import { json } from 'node:stream/consumers';
import { describe, expect, it, onTestFinished } from 'vitest';
import { renderMessage } from '../../../../actors/alerts/notifications/message.ts';
import { Transport } from '../../../../actors/alerts/notifications/transport.ts';
import { serveMail } from '../../../support/servers/mail.js';
import { serveProxy, useProxyVariables } from '../../../support/servers/proxy.ts';
import { serveSite } from '../../../support/servers/site.ts';
import { createTempDirectory } from '../../../support/temporary.ts';

async function deliver(to, { smtp, lines = ['new'], origin = 'https://search.example' } = {}) {
  const mail = { smtp, from: { name: 'Kachi', address: 'kachi@example.org' } };
  const transport = new Transport({ mail, crawl: {} }, createTempDirectory());
  onTestFinished(() => transport.close());
  const content = {
    kind: 'change',
    key: 'k'.repeat(34),
    url: 'https://shop.example/',
    title: 'Shop',
    lines: lines.map((text) => ({ type: 'added', text })),
    omitted: 0,
  };
  const notification = { id: 'id', at: 0, to, content };
  await transport.deliver(
    notification,
    await renderMessage(notification, 'en', { createUrl: async (purpose) => `${origin}/secret-${purpose}` }),
  );
}

/** A webhook that, like Slack and Discord, answers 400 unless its `field` is a string of at most 2,000 characters. */
async function serveChatWebhook(field) {
  const payloads = [];
  const { origin } = await serveSite({
    '*': async (request, response) => {
      const payload = await json(request);
      payloads.push(payload);
      response.writeHead(payload[field]?.length <= 2000 && payload[field].isWellFormed() ? 204 : 400).end();
    },
  });
  return { webhook: `${origin}/hook`, payloads };
}

describe('a webhook', () => {
  const lines = ['<!channel> <@U1> <https://evil.example|click> @everyone ``` [a](https://evil.example) *bold*'];

  it("is accepted by Slack, with a page's text as text", async () => {
    const { webhook, payloads } = await serveChatWebhook('text');
    await deliver({ webhook }, { lines });
    expect(payloads).toMatchObject([{ mrkdwn: false, text: expect.stringContaining('&lt;!channel&gt;') }]);
    expect(payloads[0].text).not.toMatch(/[<>]|secret-/);
  });

  it("is accepted by Discord, with a page's text in one code block and no mentions", async () => {
    const { webhook, payloads } = await serveChatWebhook('content');
    await deliver({ webhook }, { lines });
    expect(payloads[0].allowed_mentions).toEqual({ parse: [] });
    expect(payloads[0].content.split('```')).toEqual([
      '',
      expect.stringContaining('@everyone'),
      '\n<https://shop.example/>',
    ]);
    expect(payloads[0].content).not.toContain('secret-');
  });

  it.each(['text', 'content'])('has a long notification truncated to the limit in `%s`', async (field) => {
    const { webhook, payloads } = await serveChatWebhook(field);
    for (const character of ['😀', '&', '`'])
      await deliver({ webhook }, { lines: Array(20).fill(character.repeat(300)) });
    for (const payload of payloads) expect(payload[field]).toContain('…');
    expect(payloads[1].text).toMatch(/&amp;…$/);
  });

  it('obeys HTTP_PROXY', async () => {
    const proxy = await serveProxy();
    useProxyVariables({ HTTP_PROXY: proxy.origin });
    await deliver({ webhook: 'http://hooks.invalid/path?token=1' });
    expect(proxy.requests).toMatchObject([{ method: 'POST', path: 'http://hooks.invalid/path?token=1' }]);
  });
});

describe('mail', () => {
  const to = { email: 'reader@example.org' };

  async function startMailServer(options) {
    const server = await serveMail(options);
    onTestFinished(() => void server.close());
    return server;
  }

  it('has List-Unsubscribe-Post only with an https link', async () => {
    const server = await startMailServer();
    for (const origin of ['https://search.example', 'http://search.example'])
      await deliver(to, { smtp: server.url, origin });
    const names = server.mails.map(({ headerLines }) =>
      headerLines.map(({ key }) => key).filter((key) => key.startsWith('list')),
    );
    expect(names).toEqual([['list-unsubscribe', 'list-unsubscribe-post'], ['list-unsubscribe']]);
  });

  it.each([
    ['offers no STARTTLS', { disabledCommands: ['STARTTLS'] }, /STARTTLS/],
    ['has an untrusted certificate', {}, /certificate/],
  ])('sends no password to a remote server that %s', async (_, options, expectedError) => {
    const passwords = [];
    const onAuth = ({ password }, _session, answer) => answer(null, { user: passwords.push(password) });
    const server = await startMailServer({ ...options, onAuth });
    // This spelling of loopback is not among those that are exempt from the TLS checks.
    const smtp = server.url.replace('127.0.0.1', 'kachi:secret@[::ffff:127.0.0.1]');
    await expect(deliver(to, { smtp })).rejects.toThrow(expectedError);
    expect(passwords).toEqual([]);
  });
});
