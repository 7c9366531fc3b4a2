-- pandoc's filter for scripts/man.sh. A source starts with `# name(N)`.
-- A line `<!-- include PATH -->` brings in another page, whose title becomes a section.

local INCLUDE = '<!%-%- include (%S+) %-%->'
local function read(path) return assert(io.open(path)):read('a') end

-- The man page that holds each page of docs/.
local holders = {}
for source in io.popen('ls *.md'):lines() do
    for path in read(source):gmatch(INCLUDE) do
        holders[pandoc.path.filename(path)] = source:gsub('%.(%d)%.md', '(%1)')
    end
end

local function lift(header)
    header.level = header.level - 1
    return header.level > 0 and header or {}
end

local function include(comment)
    local path = comment.text:match(INCLUDE)
    return path and pandoc.read(read(path), 'gfm').blocks or {}
end

local function heading(header)
    local title = pandoc.utils.stringify(header)
    return pandoc.Header(header.level, header.level == 1 and title:upper() or title)
end

local function unlink(link)
    return pandoc.Inlines(holders[pandoc.utils.stringify(link)] or link.content)
end

local function reference(word)
    local before, name, after = word.text:match('^(.-)([%w_-]+)(%([1-8]%).*)')
    return name and { pandoc.Str(before), pandoc.Strong(name), pandoc.Str(after) }
end

-- A terminal is too narrow for these tables, so each row becomes a tagged paragraph.
local function paragraphs(wide)
    local simple, inlines = pandoc.utils.to_simple_table(wide), pandoc.utils.blocks_to_inlines
    local heads = simple.headers:map(function(cell) return inlines(cell) end)
    return pandoc.DefinitionList(simple.rows:map(function(row)
        local tag, text = inlines(row[1]), pandoc.List()
        for column = 2, #row do
            local cell, is_labelled = inlines(row[column]), #row > 2 and #heads[column] > 0
            if #cell > 0 then
                if #text > 0 then text:insert(pandoc.RawInline('man', '\n.br\n')) end
                text:extend(is_labelled and heads[column] .. pandoc.Inlines(': ') .. cell or cell)
            end
        end
        if pandoc.utils.stringify(tag):match('^%d+$') then tag = heads[1] .. pandoc.Inlines(' ') .. tag end
        return { #tag > 0 and tag or pandoc.RawInline('man', '\\&'), { pandoc.Plain(text) } }
    end))
end

return {
    { Header = lift, RawBlock = include },
    { Header = heading, Link = unlink },
    { Str = reference, Code = function(code) return pandoc.Strong(code.text) end, Table = paragraphs },
}
