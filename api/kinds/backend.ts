import * as z from 'zod';

/** What a Vault mirrors of the server behind it. */
export const backendStatus = {
  address: z.string().optional().describe("The server's URL."),
  ready: z.boolean().optional().describe('Whether the server can serve secrets.'),
  initialized: z.boolean().optional().describe('Whether the server has been initialised.'),
  sealed: z.boolean().optional().describe('Whether the server is sealed.'),
  version: z.string().optional().describe("The server's version."),
  caBundle: z.string().optional().describe('The CA certificates that verify the server, in PEM.'),
};

/** Where the operator itself reaches a server that it runs. */
export const activeAddress = z
  .string()
  .optional()
  .describe("The active Pod's URL, by IP. Verify its certificate against the host name in `address`.");
