import { once } from 'node:events';
import { simpleParser } from 'mailparser';
import { SMTPServer } from 'smtp-server';

/**
 * A mail server on loopback. `mails` are parsed, with their envelope's `recipients`. Set `isDown` to reject connections
 * with 421, and `onMail` to delay or fail the reply to a received message.
 */
export async function serveMail(options = {}) {
  const mailbox = { mails: [], isDown: false, onMail: async () => undefined };
  const server = new SMTPServer({
    authOptional: true,
    disableReverseLookup: true,
    closeTimeout: 1,
    onConnect: (_, callback) =>
      callback(mailbox.isDown ? Object.assign(new Error('Down'), { responseCode: 421 }) : null),
    onMailFrom: (_, __, callback) =>
      callback(mailbox.isDown ? Object.assign(new Error('Down'), { responseCode: 421 }) : null),
    async onData(stream, { envelope, secure, user }, callback) {
      const parsed = await simpleParser(stream).catch(() => undefined);
      if (!parsed) return callback(new Error('The client disconnected during DATA.'));
      const mail = { ...parsed, recipients: envelope.rcptTo.map(({ address }) => address), isSecure: secure, user };
      mailbox.mails.push(mail);
      mailbox.onMail(mail).then(() => callback(), callback);
    },
    ...options,
  });
  // Tests kill SMTP clients in mid-session.
  server.on('error', () => undefined);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(mailbox, {
    url: `smtp://127.0.0.1:${server.server.address().port}`,
    close: () => server.close(),
    to: (address) => mailbox.mails.filter(({ recipients }) => recipients.includes(address)),
  });
}
