// oxlint-disable-next-line import/no-unassigned-import -- @peculiar/x509 needs this polyfill loaded first
import 'reflect-metadata';

export * from '@peculiar/x509';
