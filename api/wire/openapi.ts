import * as z from 'zod';
import { HTTP_STATUS } from '../fault.ts';
import { ErrorReply, REST_PREFIX } from './rest.ts';
import { NO_BODY, ROUTE_NAMES, ROUTES, type RouteSpec } from './routes.ts';

const PARAMETERS: Partial<Record<string, string>> = {
  path: "The secret's path, with each slash as %2F.",
  key: "One of the secret's keys.",
  device: 'The HSMDevice, as NAME or NAMESPACE/NAME. Needed where there are several and none is the default.',
  version: 'An earlier version that history keeps.',
  prefix: 'Only paths that start with this.',
  ifVersion: 'Only if this is the current version.',
};

function json(schema: z.ZodType, io: 'input' | 'output'): object {
  const { $schema: _dialect, ...described } = z.toJSONSchema(schema, {
    io,
    unrepresentable: 'any',
    override: ({ jsonSchema }) =>
      void (jsonSchema.additionalProperties === false && delete jsonSchema.additionalProperties),
  });
  return { 'application/json': { schema: described } };
}

function operationOf(
  name: string,
  { path, right, anyDevice, summary, message, status = 200, query = [], body, reply }: RouteSpec,
): object {
  const parameter =
    (where: 'path' | 'query') =>
    (parameterName: string): object => ({
      name: parameterName,
      in: where,
      required: where === 'path',
      description: PARAMETERS[parameterName],
      schema: { type: 'string' },
    });
  const enveloped = message ? z.object({ success: z.literal(true), message: z.string(), data: reply }) : reply;
  return {
    operationId: name,
    summary,
    ...(right === 'none' ? { security: [] } : { description: `Needs the verb "${right}" on hsmdevices/secrets.` }),
    parameters: [
      ...(path.match(/(?<=:)\w+/g) ?? []).map(parameter('path')),
      ...[...query, ...(right === 'none' || anyDevice ? [] : ['device'])].map(parameter('query')),
    ],
    ...(body !== NO_BODY && { requestBody: { required: !body.safeParse({}).success, content: json(body, 'input') } }),
    responses: {
      [status]: { description: 'Done.', content: json(enveloped, 'output') },
      default: { $ref: '#/components/responses/Failure' },
    },
  };
}

export function openApi(version: string): object {
  const paths: Record<string, object> = {};
  for (const name of ROUTE_NAMES) {
    const route: RouteSpec = ROUTES[name];
    const path = REST_PREFIX + route.path.replaceAll(/:(\w+)/g, '{$1}');
    paths[path] = { ...paths[path], [route.method]: operationOf(name, route) };
  }
  const statuses = Object.entries(HTTP_STATUS).map(([outcome, status]) => `${status} ${outcome}`);
  return {
    openapi: '3.1.0',
    info: { title: 'hsm-secrets', version, license: { name: 'Apache-2.0', identifier: 'Apache-2.0' } },
    security: [{ bearer: [] }],
    paths,
    components: {
      securitySchemes: {
        bearer: { type: 'http', scheme: 'bearer', description: "A ServiceAccount's token, or a session from /auth." },
      },
      responses: { Failure: { description: `${statuses.join(', ')}.`, content: json(ErrorReply, 'output') } },
    },
  };
}
