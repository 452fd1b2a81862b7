// Generates the sections of the docs that derive from the schemas. `npm run docs` writes them, and a test checks them.
import { readFileSync, writeFileSync } from 'node:fs';
import { z } from 'zod';
import { ERROR_CODES } from '../../protocol/errors.ts';
import { API } from '../../protocol/messages/api.ts';
import { settingsSchema } from '../../protocol/settings/schema.ts';

const GENERATED_MARKER = '<!-- The rest of this page comes from the schemas: npm run docs -->';

function renderTable(header, rows) {
  const renderRow = (cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return [renderRow(header), `|${'---|'.repeat(header.length)}`, ...rows.map(renderRow)].join('\n');
}

/** One table row for each field of `schema`, nested ones too, whose description `isNew` accepts. */
function listFieldRows(schema, prefix = '', isNew = () => true) {
  return Object.entries(schema.properties ?? {}).flatMap(([name, field]) => {
    const inner = field.items
      ? listFieldRows(field.items, `${prefix}${name}[].`, isNew)
      : listFieldRows(field, `${prefix}${name}.`, isNew);
    if (!field.description || !isNew(field.description)) return inner;
    const defaultValue =
      field.default === undefined ? '' : `\`${JSON.stringify(field.default).replace(/^"|"$/g, '')}\``;
    return [[`\`${prefix}${name}\``, defaultValue, field.description], ...inner];
  });
}

const toJsonSchema = (schema, io) => z.toJSONSchema(schema, { io, unrepresentable: 'any' });

/** Fields that repeat, as the crawl settings do for each domain, are listed once. */
function createFirstSeenFilter(seen = new Set()) {
  return (description) => !seen.has(description) && seen.add(description);
}

function renderShape(schema) {
  if (schema.items) return `[${renderShape(schema.items)}]`;
  const fields = Object.entries(schema.properties ?? {}).map(([name, field]) => {
    const inner = renderShape(field);
    return inner === '' || inner === '[]' ? name : `${name}: ${inner}`;
  });
  return fields.length > 0 ? `{${fields.join(', ')}}` : '';
}

function renderProtocolReference() {
  const settingDescriptions = listFieldRows(toJsonSchema(settingsSchema, 'input')).map((row) => row[2]);
  const sections = Object.entries(API).map(
    ([method, { subject, summary, access, request, reply, maxRequestBytes }]) => {
      const replySchema = toJsonSchema(reply, 'output');
      const requestRows = listFieldRows(
        toJsonSchema(request, 'input'),
        '',
        createFirstSeenFilter(new Set(settingDescriptions)),
      );
      const replyRows = listFieldRows(replySchema, '', createFirstSeenFilter()).map(([name, , meaning]) => [
        name,
        meaning,
      ]);
      const limit = maxRequestBytes < 2 ** 20 ? `${maxRequestBytes / 2 ** 10} KiB` : `${maxRequestBytes / 2 ** 20} MiB`;
      return [
        `### kachi.${subject}`,
        `${summary} Client method \`${method}\`; for ${access === 'public' ? 'any user' : 'the operator'}; up to ${limit}.`,
        requestRows.length > 0 && renderTable(['Request', 'Default', 'Meaning'], requestRows),
        `Reply: \`${renderShape(replySchema) || '{}'}\``,
        replyRows.length > 0 && renderTable(['Reply', 'Meaning'], replyRows),
      ];
    },
  );
  const errors = renderTable(
    ['Code', 'Meaning'],
    Object.entries(ERROR_CODES).map(([code, meaning]) => [`\`${code}\``, meaning]),
  );
  return ['## Errors', errors, '## Requests', ...sections.flat()].filter(Boolean).join('\n\n');
}

const renderSettingsReference = () =>
  renderTable(
    ['Key', 'Default', 'Meaning'],
    listFieldRows(toJsonSchema(settingsSchema, 'input'), '', createFirstSeenFilter()),
  );

/** `[path, expected text]` of each generated page. */
export function renderReferencePages() {
  const pages = { 'docs/protocol.md': renderProtocolReference(), 'docs/settings.md': renderSettingsReference() };
  return Object.entries(pages).map(([path, reference]) => [
    path,
    `${readFileSync(path, 'utf8').split(GENERATED_MARKER)[0]}${GENERATED_MARKER}\n\n${reference}\n`,
  ]);
}

if (process.argv[2] === 'write') for (const [path, text] of renderReferencePages()) writeFileSync(path, text);
