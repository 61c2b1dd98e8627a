// The page takes only types from api/, since it has no bundler to load zod with.
import type { SecretReply } from '../../../api/wire/rest.ts';
import type { ReplyOf } from '../../../api/wire/routes.ts';

export type { Usage as Capacity } from '../../../api/kinds/hsm-pool.ts';
export type { Metadata } from '../../../api/secret.ts';
export type { Revision } from '../../../api/wire/agent.ts';
export type {
  AccessReply as Access,
  ListReply,
  PoolReply,
  UsageReply,
  PoolToken as Token,
  SecretReply as Secret,
} from '../../../api/wire/rest.ts';
export type { ReplyOf };

export type User = ReplyOf<'usage'>['users'][number];

/** Values are in base64. */
export type Content = Pick<SecretReply, 'data' | 'metadata'>;
