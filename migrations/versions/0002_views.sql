-- docs/views.md describes every column. Two sources date one write at most 10000000 microseconds apart.
CREATE VIEW entries AS
SELECT k.name AS cluster, j.position, @time(j.at) AS at,
       NULLIF(NULLIF(j.namespace, ''), '*') AS namespace,
       @plural(j.resource) AS resource, @group(j.resource) AS api_group,
       NULLIF(j.name, '') AS name, NULLIF(j.subresource, '') AS subresource,
       NULLIF(j.operation, '') AS operation, NULLIF(j.outcome, '') AS outcome, NULLIF(j.code, 0) AS code,
       actor.text AS actor, old_scopes.text AS old_scopes, new_scopes.text AS new_scopes,
       j.type, j.batch, NULLIF(j.uid, '') AS uid, NULLIF(j.version, 0) AS resource_version,
       CASE WHEN j.received <> 0 THEN @time(j.received) END AS received_at, NULLIF(j.source_id, '') AS source_id,
       client.text AS client, metadata.text AS metadata, spec.text AS spec, status.text AS status,
       detail.text AS detail, @hex(j.hash) AS hash,
       EXISTS (SELECT 1 FROM voided v WHERE v.cluster_id = j.cluster_id AND v.position = j.position) AS retracted,
       CASE j.type
       WHEN 'write' THEN j.source_id <> '' AND EXISTS (
           SELECT 1 FROM journal o
           WHERE o.cluster_id = j.cluster_id AND o.namespace = j.namespace AND o.at = j.at
             AND (o.spec <> 0, o.metadata <> 0, o.position) > (j.spec <> 0, j.metadata <> 0, j.position)
             AND o.source_id = j.source_id AND o.resource = j.resource AND o.operation = j.operation
             AND NOT EXISTS (SELECT 1 FROM voided v WHERE v.cluster_id = o.cluster_id AND v.position = o.position))
       WHEN 'watched' THEN EXISTS (
           SELECT 1 FROM journal o
           WHERE o.cluster_id = j.cluster_id AND o.namespace = j.namespace
             AND o.at BETWEEN j.at - 10000000 AND j.at + 10000000
             AND o.resource = j.resource AND o.name IN (j.name, '') AND o.uid IN (j.uid, '') AND o.outcome = 'admitted'
             AND CASE o.type
                 WHEN 'write' THEN o.version = j.version OR ((o.operation = 'create') = (j.operation = 'create')
                     AND (o.version = 0 OR 'delete' IN (o.operation, j.operation)))
                 ELSE o.version = j.version AND o.operation = j.operation AND o.position < j.position END
             AND NOT EXISTS (SELECT 1 FROM voided v WHERE v.cluster_id = o.cluster_id AND v.position = o.position))
       WHEN 'refusal' THEN NOT EXISTS (
           SELECT 1 FROM stored_denials d
           WHERE d.cluster_id = j.cluster_id AND d.namespace = j.namespace AND d.at = j.at AND d.position = j.position)
       ELSE FALSE END AS duplicate
FROM journal j
JOIN clusters k ON k.id = j.cluster_id
LEFT JOIN parts actor ON actor.cluster_id = j.cluster_id AND actor.id = j.actor
LEFT JOIN parts client ON client.cluster_id = j.cluster_id AND client.id = j.client
LEFT JOIN parts metadata ON metadata.cluster_id = j.cluster_id AND metadata.id = j.metadata
LEFT JOIN parts spec ON spec.cluster_id = j.cluster_id AND spec.id = j.spec
LEFT JOIN parts status ON status.cluster_id = j.cluster_id AND status.id = j.status
LEFT JOIN parts detail ON detail.cluster_id = j.cluster_id AND detail.id = j.detail
LEFT JOIN parts old_scopes ON old_scopes.cluster_id = j.cluster_id AND old_scopes.id = j.old_scopes
LEFT JOIN parts new_scopes ON new_scopes.cluster_id = j.cluster_id AND new_scopes.id = j.new_scopes;

CREATE VIEW findings AS
SELECT f.id, k.name AS cluster, f.namespace, NULLIF(f.quota, '') AS quota, f.kind, f.cause,
       @time(f.since) AS since, @time(f.until) AS until, f.count, f.numbers AS amounts, f.evidence, f.subjects,
       f.confirmed = 1 AS confirmed
FROM stored_findings f JOIN clusters k ON k.id = f.cluster_id;
