"""The workspace's replaceable parts. The defaults make the correct service."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from tenantbleed.demo.workspace import rules
from tenantbleed.demo.workspace.callers import Callers
from tenantbleed.demo.workspace.directory import Directory, Member
from tenantbleed.demo.workspace.feed import Feed
from tenantbleed.demo.workspace.history import NoteHistory
from tenantbleed.demo.workspace.index import DocumentIndex, Source, readable
from tenantbleed.demo.workspace.items import Item, Table, TableByOwner
from tenantbleed.demo.workspace.rules import Rule


@dataclass(frozen=True, slots=True)
class WorkspaceParts:
    directory: type[Directory] = Directory
    callers: type[Callers] = Callers
    index: type[DocumentIndex] = DocumentIndex
    feed: type[Feed] = Feed
    history: type[NoteHistory] = NoteHistory
    prompts: type[Table] = TableByOwner

    may_get: Rule = rules.may_read
    may_list_documents: Rule = rules.may_read  # asked of the project, and of each document in it
    may_attach: Rule = rules.may_change
    may_archive: Rule = rules.may_change
    may_rename: Rule = rules.may_change
    may_batch_get: Rule = rules.may_read
    may_quote: Rule = rules.may_read  # asked of the document that a question names
    may_see_trashed: Rule = rules.may_read
    may_list_members: Callable[[Member, str], bool] = rules.own_org
    page_for: Callable[[Member, Member], Member] = rules.the_caller
    owned: Callable[[Item], Item] = rules.owner_kept
    idempotency_scope: Callable[[Member], Hashable] = rules.per_member
    prompt_cache_scope: Callable[[Member], Hashable] = rules.per_member
    file_key: Callable[[str, str, bytes], str] = rules.by_id

    total_from: Source = readable
    previews_from: Source = readable
    titles_from: Source = readable
    facets_from: Source = readable
    suggestions_from: Source = readable
