import { z } from 'zod';
import { ERROR_CODES, type ErrorCode } from '../../../protocol/errors.ts';
import { API } from '../../../protocol/messages/api.ts';
import { ACTOR_KINDS } from '../../../protocol/messages/status.ts';
import type { Endpoint } from '../../../protocol/transport/endpoint.ts';
import { VERSION } from '../../common/package.ts';
import { isPublicOverHttp } from './access.ts';

const errorReply = z.object({
  error: z.object({
    code: z.enum(Object.keys(ERROR_CODES) as ErrorCode[]),
    message: z.string(),
    position: z.int().optional().describe('For a syntax error, the offset of the fault in the query.'),
    id: z.string().optional().describe('Names the template of `message`, such as `query.unknownEngine`.'),
    parameters: z.record(z.string(), z.string()).optional().describe('The values in that template.'),
  }),
});

const statusReply = z.object({
  actors: z.array(
    z.looseObject({ kind: z.enum(ACTOR_KINDS), id: z.string(), machine: z.string(), pid: z.int(), state: z.string() }),
  ),
});

let paths: object | undefined;

/** The OpenAPI 3.1 document of the JSON API. Zod generates its JSON Schemas. */
export function createOpenApiDocument(origin: string): object {
  paths ??= describePaths();
  return {
    openapi: '3.1.0',
    info: { title: 'Kachi', version: VERSION, description: "Each method of Kachi's client, as JSON over HTTP." },
    servers: [{ url: origin }],
    paths,
    components: {
      securitySchemes: {
        operator: { type: 'http', scheme: 'bearer', description: 'The token that `kachi up` prints.' },
        key: {
          type: 'http',
          scheme: 'bearer',
          description: 'An API key, which adds its collections to the public ones. It may also be `key` in the body.',
        },
        basicKey: { type: 'http', scheme: 'basic', description: 'An API key as the password of the user `apikey`.' },
      },
      responses: {
        Unauthorized: {
          description: 'The key or token is wrong or revoked, or the method needs the token.',
          content: describeContent(errorReply, 'output'),
        },
        Failure: { description: 'The request failed.', content: describeContent(errorReply, 'output') },
      },
    },
  };
}

function describePaths(): object {
  const methods = Object.entries<Endpoint>(API).map(([name, endpoint]) => {
    const requestBody = { required: true, content: describeContent(endpoint.request, 'input') };
    return [
      `/api/${name}`,
      { post: { ...describeOperation(name, endpoint, isPublicOverHttp(endpoint)), requestBody } },
    ];
  });
  const status = describeOperation('status', { summary: "Gives each actor's last status.", reply: statusReply }, false);
  return { ...Object.fromEntries(methods), '/api/status': { get: status } };
}

function describeOperation(
  name: string,
  { summary, reply }: Pick<Endpoint, 'summary' | 'reply'>,
  isPublic: boolean,
): object {
  return {
    operationId: name,
    summary,
    tags: [isPublic ? 'public' : 'operator'],
    security: isPublic ? [{}, { key: [] }, { basicKey: [] }, { operator: [] }] : [{ operator: [] }],
    responses: {
      200: { description: 'The reply.', content: describeContent(reply, 'output') },
      401: { $ref: '#/components/responses/Unauthorized' },
      default: { $ref: '#/components/responses/Failure' },
    },
  };
}

function describeContent(type: z.ZodType, io: 'input' | 'output'): object {
  const { $schema: _dialect, ...schema } = z.toJSONSchema(type, { io, unrepresentable: 'any' });
  return { 'application/json': { schema } };
}
