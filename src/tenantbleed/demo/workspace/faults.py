"""The workspace's faults, each with the plan that reaches it and the finding that it should give."""

from dataclasses import dataclass
from pathlib import Path

from tenantbleed.demo.workspace import (
    PLAN_PATH,
    REVOCATION_PLAN_PATH,
    callers,
    directory,
    feed,
    history,
    index,
    items,
    rules,
)
from tenantbleed.demo.workspace.parts import WorkspaceParts


@dataclass(frozen=True)
class WorkspaceFault:
    name: str
    summary: str
    parts: WorkspaceParts
    scenario: str
    code: str
    op: str  # the plan's operation that has the bug, or one of them
    plan: Path = PLAN_PATH


_FAULTS = (
    # Access to a resource.
    WorkspaceFault(
        "open-child-list",
        "A project's documents are listed by its id, with no check of who asks.",
        WorkspaceParts(may_list_documents=rules.unchecked),
        scenario="tenant-isolation",
        code="tenant-leak",
        op="document.list",
    ),
    WorkspaceFault(
        "trusted-org-header",
        "X-Org is trusted over the token.",
        WorkspaceParts(directory=directory.TrustsOrgHeader),
        scenario="tenant-isolation",
        code="tenant-leak",
        op="project.list",
    ),
    WorkspaceFault(
        "admin-crosses-tenants",
        "A read by id asks whether the caller is an admin, but not of what.",
        WorkspaceParts(may_get=rules.any_admin),
        scenario="tenant-isolation",
        code="tenant-leak",
        op="document.get",
    ),
    WorkspaceFault(
        "open-members-list",
        "Any member can list any organisation's members.",
        WorkspaceParts(may_list_members=rules.any_org),
        scenario="tenant-isolation",
        code="tenant-leak",
        op="members.list",
    ),
    WorkspaceFault(
        "cursor-carries-scope",
        "A later page of notes is listed for whoever its cursor was made for.",
        WorkspaceParts(page_for=rules.the_cursors_maker),
        scenario="tenant-isolation",
        code="tenant-leak",
        op="note.list",
    ),
    WorkspaceFault(
        "shared-connection",
        "Other resources' routes set their caller on a connection that a search holds.",
        WorkspaceParts(callers=callers.SharedConnection),
        scenario="context-bleed",
        code="tenant-leak",
        op="document.search",
    ),
    # The usual routes check the owner, and one further route or field does not.
    WorkspaceFault(
        "open-archive",
        "Anyone can archive any document, which changes nothing but a flag.",
        WorkspaceParts(may_archive=rules.unchecked),
        scenario="cross-mutation",
        code="tenant-mutation",
        op="document.archive",
    ),
    WorkspaceFault(
        "open-rename",
        "A document's update checks its owner, and the route that renames it does not.",
        WorkspaceParts(may_rename=rules.unchecked),
        scenario="cross-mutation",
        code="tenant-mutation",
        op="document.rename",
    ),
    WorkspaceFault(
        "open-batch-get",
        "A read by a list of ids does not check whose they are.",
        WorkspaceParts(may_batch_get=rules.unchecked),
        scenario="tenant-isolation",
        code="tenant-leak",
        op="document.batch_get",
    ),
    WorkspaceFault(
        "open-context",
        "A question may name a document in an optional field, and anyone's is quoted.",
        WorkspaceParts(may_quote=rules.unchecked),
        scenario="tenant-isolation",
        code="tenant-leak",
        op="document.ask",
    ),
    # Part of a record crosses.
    WorkspaceFault(
        "open-previews",
        "A search's 40-character previews come from everyone's documents.",
        WorkspaceParts(previews_from=index.everyones),
        scenario="tenant-isolation",
        code="tenant-leak",
        op="document.search",
    ),
    WorkspaceFault(
        "open-titles",
        "A search's titles come from everyone's documents.",
        WorkspaceParts(titles_from=index.everyones),
        scenario="tenant-isolation",
        code="tenant-leak",
        op="document.search",
    ),
    WorkspaceFault(
        "open-facets",
        "A search's facets come from everyone's metadata.",
        WorkspaceParts(facets_from=index.everyones),
        scenario="tenant-isolation",
        code="tenant-leak",
        op="document.search",
    ),
    # Writes collide.
    WorkspaceFault(
        "global-client-id",
        "Prompts are keyed by the id that the client chose, and nothing else.",
        WorkspaceParts(prompts=items.Table),
        scenario="write-collision",
        code="tenant-overwrite",
        op="prompt.write",
    ),
    WorkspaceFault(
        "dedupe-across-tenants",
        "Equal files are stored once, and the first delete removes them.",
        WorkspaceParts(file_key=rules.by_digest),
        scenario="write-collision",
        code="tenant-overwrite",
        op="attachment.write",
    ),
    WorkspaceFault(
        "global-idempotency-key",
        "A repeated Idempotency-Key gets the first reply, whoever sent it.",
        WorkspaceParts(idempotency_scope=rules.for_everyone),
        scenario="write-collision",
        code="tenant-leak",
        op="project.write",
    ),
    WorkspaceFault(
        "global-file-name",
        "Files are stored under their names, in one folder.",
        WorkspaceParts(file_key=rules.by_filename),
        scenario="write-collision",
        code="tenant-overwrite",
        op="attachment.write",
    ),
    # A neighbour plants a record.
    WorkspaceFault(
        "open-parent",
        "An upload checks that its document exists, but not whose it is.",
        WorkspaceParts(may_attach=rules.unchecked),
        scenario="planting",
        code="tenant-injection",
        op="attachment.write",
    ),
    WorkspaceFault(
        "owner-in-metadata",
        "A document's owner is read from metadata that the client can set.",
        WorkspaceParts(owned=rules.owner_from_metadata),
        scenario="planting",
        code="tenant-injection",
        op="document.write",
    ),
    # Access outlives membership.
    WorkspaceFault(
        "token-outlives-member",
        "A removed member's token still works.",
        WorkspaceParts(directory=directory.KeepsTokens),
        scenario="revocation",
        code="revoked-access",
        op="project.get",
        plan=REVOCATION_PLAN_PATH,
    ),
    WorkspaceFault(
        "stream-outlives-member",
        "A removed member's open feed still gets events.",
        WorkspaceParts(feed=feed.AdmitsOnce),
        scenario="revocation",
        code="revoked-access",
        op="project.feed",
        plan=REVOCATION_PLAN_PATH,
    ),
    # A neighbour can infer or overhear.
    WorkspaceFault(
        "global-total",
        "A search's hits are filtered, and its total is not.",
        WorkspaceParts(total_from=index.everyones),
        scenario="inference",
        code="tenant-inference",
        op="document.search",
    ),
    WorkspaceFault(
        "shared-prompt-cache",
        "All callers share one prompt cache, which cached_tokens reports.",
        WorkspaceParts(prompt_cache_scope=rules.for_everyone),
        scenario="inference",
        code="tenant-inference",
        op="document.ask",
    ),
    WorkspaceFault(
        "global-autocomplete",
        "Autocomplete draws on everyone's words.",
        WorkspaceParts(suggestions_from=index.everyones),
        scenario="inference",
        code="tenant-leak",
        op="document.suggest",
    ),
    WorkspaceFault(
        "feed-to-everyone",
        "The feed sends every change to every subscriber.",
        WorkspaceParts(feed=feed.OneChannel),
        scenario="broadcast",
        code="tenant-leak",
        op="document.feed",
    ),
    # Later in a record's life.
    WorkspaceFault(
        "update-drops-tenant",
        "An update files a document under no organisation, where anyone finds it.",
        WorkspaceParts(index=index.UpdateDropsOrg),
        scenario="tenant-isolation",
        code="tenant-leak",
        op="document.search",
    ),
    WorkspaceFault(
        "open-trash",
        "The trash shows everyone's deleted documents.",
        WorkspaceParts(may_see_trashed=rules.unchecked),
        scenario="tenant-isolation",
        code="tenant-leak",
        op="document.trash",
    ),
    WorkspaceFault(
        "reused-id-history",
        "A new note inherits the history of the deleted one whose id it gets.",
        WorkspaceParts(history=history.HistoryWithoutCascade),
        scenario="tenant-isolation",
        code="tenant-leak",
        op="note.history",
    ),
    WorkspaceFault(
        "indexer-drops-tenant",
        "After 3 s a job files each document again, under no organisation.",
        WorkspaceParts(index=index.ReindexerDropsOrg),
        scenario="tenant-isolation",
        code="tenant-leak",
        op="document.search",
    ),
    WorkspaceFault(
        "update-revives",
        "An update that waits for an embedding puts a deleted document back in search.",
        WorkspaceParts(index=index.UpdateOutlivesDelete),
        scenario="deletion",
        code="deleted-retrievable",
        op="document.search",
    ),
)

WORKSPACE_FAULTS = {fault.name: fault for fault in _FAULTS}
